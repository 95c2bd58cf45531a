"""What a takeover starts from: the agreed setup, checkpoints, and the data of earlier releases."""
