"""Log output."""

import logging

_QUIET_S = 30


class _Unrepeated(logging.Filter):
    """While the broker is down, aiokafka reports each failed retry, many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("aiokafka"):
            place = record.pathname, record.lineno
            if record.created - self._shown_at.get(place, 0) < _QUIET_S:
                return False
            self._shown_at[place] = record.created
        return True


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Unrepeated())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("kcenter_service").setLevel(logging.INFO)
