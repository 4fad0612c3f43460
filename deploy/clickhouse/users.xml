<!-- For /etc/clickhouse-server/users.d/. The passwords come from the server's environment.
     `optional` makes an unset one an error; without it, the password would be empty. -->
<clickhouse>
    <profiles>
        <!-- Grafana runs whatever SQL its users send, so this profile is the only boundary. -->
        <turnwatch_reader>
            <readonly>1</readonly>
            <max_memory_usage>4000000000</max_memory_usage>
            <max_execution_time>30</max_execution_time>
            <constraints>
                <!-- Grafana's driver sets it with every query. -->
                <max_execution_time>
                    <changeable_in_readonly/>
                    <min>1</min>
                    <max>300</max>
                </max_execution_time>
            </constraints>
        </turnwatch_reader>
    </profiles>
    <users>
        <default remove="remove"/>
        <turnwatch>
            <password from_env="CLICKHOUSE_WRITER_PASSWORD" optional="true"/>
            <networks><ip>::/0</ip></networks>
            <profile>default</profile>
            <grants>
                <query>GRANT SHOW, SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW, TRUNCATE, OPTIMIZE ON turnwatch.*</query>
                <query>GRANT TABLE ENGINE ON MergeTree</query>
                <query>GRANT TABLE ENGINE ON ReplacingMergeTree</query>
            </grants>
        </turnwatch>
        <worker>
            <password from_env="CLICKHOUSE_WORKER_PASSWORD" optional="true"/>
            <networks><ip>::/0</ip></networks>
            <profile>default</profile>
            <grants>
                <query>GRANT SELECT ON turnwatch.model_pieces</query>
                <!-- To recognise old turns that are written to Kafka again. -->
                <query>GRANT SELECT(dialog_id, episode, turn_id, role, text, timestamp) ON turnwatch.turns</query>
                <query>GRANT SELECT(dialog_id, episode, bot_id, revision) ON turnwatch.dialogs</query>
                <query>GRANT SELECT ON turnwatch.erasures</query>
            </grants>
        </worker>
        <grafana>
            <password from_env="CLICKHOUSE_READER_PASSWORD" optional="true"/>
            <networks><ip>::/0</ip></networks>
            <profile>turnwatch_reader</profile>
            <grants>
                <query>GRANT SELECT ON turnwatch.*</query>
            </grants>
        </grafana>
    </users>
</clickhouse>
