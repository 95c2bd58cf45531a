"""The one error that reading a file raises."""


class FileError(ValueError):
    """The file cannot be read without guessing. Show the message: it says where and what to do."""
