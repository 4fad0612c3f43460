"""The pipeline on Apache Kafka: gateways, Faust workers and sinks, each a process of its own."""
