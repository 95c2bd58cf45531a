"""Ordered, durable logs: Kafka's topics, and SQLite for the stream log when there is no broker."""
