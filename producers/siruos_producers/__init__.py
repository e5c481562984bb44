"""Sources of rows, and their replay onto Kafka topics."""
