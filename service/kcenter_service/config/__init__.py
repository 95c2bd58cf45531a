"""What users configure: the server, streams, bindings and columns, and the limits on input."""
