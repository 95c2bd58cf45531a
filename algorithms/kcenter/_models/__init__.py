"""The streaming models, which check input and join the parts below them."""
