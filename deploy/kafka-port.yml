# For producers on the host. Kafka asks for no password, so every local process gains its topics.
services:
  kafka:
    ports: ["127.0.0.1:9092:9092"]
