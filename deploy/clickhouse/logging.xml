<!-- For /etc/clickhouse-server/config.d/. By default these logs keep every query, without limit. -->
<clickhouse>
    <logger>
        <level>warning</level>
    </logger>
    <query_log remove="remove"/>
    <text_log remove="remove"/>
    <trace_log remove="remove"/>
    <processors_profile_log remove="remove"/>
</clickhouse>
