"""How a command gives up."""


class CommandError(Exception):
    """Printed as one line, with no traceback; the exit status is 1."""
