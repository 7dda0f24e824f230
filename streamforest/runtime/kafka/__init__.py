"""Kafka as a source and a sink. Whole record batches move through kafka-python, and kernels read and write them."""
