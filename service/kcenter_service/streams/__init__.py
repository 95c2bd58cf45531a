"""The streams of a partition, and how the stream log's records change them."""
