"""What the Kafka worker and the standalone server share."""
