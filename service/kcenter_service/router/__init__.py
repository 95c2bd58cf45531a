"""Carries events from the input topics to the stream log, partitioned by stream name."""
