"""The loop and what it talks to: Kafka, files, metrics and the rebuild thread."""
