"""What a log record means: decoding, validation and routing of events."""
