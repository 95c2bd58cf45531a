"""What a replica does for the partitions of the stream log that it owns."""
