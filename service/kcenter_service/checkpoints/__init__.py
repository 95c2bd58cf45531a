"""A partition's state with its offset, as a file that can be stored or sent."""
