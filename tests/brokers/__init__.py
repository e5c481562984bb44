"""Kafka brokers for tests, benchmarks and `make broker`."""
