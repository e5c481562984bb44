"""The wire contract: messages, topic names and client settings."""
