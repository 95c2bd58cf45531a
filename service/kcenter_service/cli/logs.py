"""Log output: a message, and beside it the fields that were passed as `extra`."""

import json
import logging
from datetime import UTC, datetime

_QUIET_S = 30
_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _NOT_FIELDS}


class _Text(logging.Formatter):
    """Writes a log record as a line for people."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        return f"{self.formatTime(record)} {record.levelname} {record.message}{fields}"


class _Json(logging.Formatter):
    """Writes a log record as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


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


_handler = logging.StreamHandler()
_handler.addFilter(_Unrepeated())


def set_up_logging(format: str = "text") -> None:
    _handler.setFormatter(_Json() if format == "json" else _Text())
    logging.basicConfig(handlers=[_handler])
    logging.getLogger("kcenter_service").setLevel(logging.INFO)
