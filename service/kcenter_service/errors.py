"""Why a request cannot be served. Each message says what the caller can do."""

from kcenter_service.events.faults import Fault


class NotFound(Exception):
    """No such stream or point."""


class Conflict(Exception):
    """The stream's state rules this out; the same request will fail again."""


class Backlog(Exception):
    """Writes arrive faster than they are applied. Nothing was written; try again shortly."""


class NotReady(Exception):
    """The state is not whole or not current. Try again shortly."""


class BadEvent(Exception):
    """An event broke a rule, so none of its request was written."""

    def __init__(self, row: int, fault: Fault) -> None:
        super().__init__(f"row {row}: {fault}")
        self.row = row
        self.fault = fault
