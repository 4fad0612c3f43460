<clickhouse>
    <profiles>
        <default/>
        <reader>
            <readonly>1</readonly>
            <max_memory_usage>4000000000</max_memory_usage>
            <max_execution_time>30</max_execution_time>
            <constraints>
                <max_execution_time><changeable_in_readonly/><min>1</min><max>300</max></max_execution_time>
            </constraints>
        </reader>
    </profiles>
    <users>
        <!-- The engine starts only if this user has no password, so it may do nothing else. -->
        <default>
            <password/>
            <networks><ip>127.0.0.1</ip><ip>::1</ip></networks>
            <grants>
                <query>GRANT SYSTEM LISTEN ON *.*</query>
                <query>GRANT SELECT ON system.numbers</query>
            </grants>
        </default>
        <turnwatch>
            <password_sha256_hex>$writer_hash</password_sha256_hex>
            <networks><ip>127.0.0.1</ip></networks>
            <grants>
                <query>GRANT SHOW, SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, CREATE VIEW, DROP DATABASE, DROP TABLE, DROP VIEW, TRUNCATE, OPTIMIZE ON *.*</query>
                <query>GRANT TABLE ENGINE ON MergeTree</query>
                <query>GRANT TABLE ENGINE ON ReplacingMergeTree</query>
            </grants>
        </turnwatch>
        <grafana>
            <password_sha256_hex>$reader_hash</password_sha256_hex>
            <networks><ip>127.0.0.1</ip></networks>
            <profile>reader</profile>
            <grants>
                <query>GRANT SELECT ON turnwatch.*</query>
            </grants>
        </grafana>
    </users>
</clickhouse>
