"""The Kafka worker: one set of learners per partition, with exactly-once output."""
