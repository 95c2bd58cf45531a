"""The ordered, durable logs that feed the service: Kafka, or SQLite when there is no broker."""
