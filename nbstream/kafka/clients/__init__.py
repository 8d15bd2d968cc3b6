"""One interface to the two Kafka client libraries. Nothing else imports either."""
