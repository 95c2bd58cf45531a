"""Small parts that several algorithms share."""
