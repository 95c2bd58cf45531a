"""Events from delimited text, as people and spreadsheets save it."""

from kcenter_service.files.errors import FileError
from kcenter_service.files.reader import EventFile

__all__ = ["EventFile", "FileError"]
