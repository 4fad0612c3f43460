<clickhouse>
    <listen_host>127.0.0.1</listen_host>
    <tcp_port>$port</tcp_port>
    <users_config>users.xml</users_config>
    <mark_cache_size>134217728</mark_cache_size>
</clickhouse>
