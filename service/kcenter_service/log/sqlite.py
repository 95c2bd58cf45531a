"""The embedded log: one SQLite table, a row for each record, and one partition.

The table is `records(offset, time_ms, key, value, headers)`, with headers in MessagePack. A write
is acknowledged once it is synced to disk. Only one service can hold the file.
"""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from kcenter_service.log.base import Batch, Headers, Listener, LogBroken, LogUnavailable, Outgoing
from kcenter_service.waiting import wait_for_event

FORMAT_VERSION = 3
_FIRST_OFFSET = 1
_TRIM_BYTES = 4 << 20  # at a time, because appends wait meanwhile
_BATCH_BYTES = 2 << 20
# This also upgrades versions 1 and 2. Their records stay, and `first_offset` says where they end.
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS records (
    offset INTEGER PRIMARY KEY AUTOINCREMENT,
    time_ms INTEGER NOT NULL,
    key BLOB,
    value BLOB,
    headers BLOB NOT NULL
);
CREATE TABLE upgrade AS SELECT coalesce(max(offset) + 1, 0) AS first_offset FROM records;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class _Row(NamedTuple):
    """A `Record` of the embedded log."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


class SqliteLog:
    """The `StreamLog` of a service with no broker. One process at a time holds its file."""

    name = "embedded.streams"
    max_record_bytes = _BATCH_BYTES
    shared = False
    reachable = may_answer = True

    def __init__(self, directory: Path, wall: Callable[[], float]) -> None:
        self._path = directory / "log.sqlite"
        self._wall = wall
        self._thread = ThreadPoolExecutor(1, "kcenter-sqlite")
        self._appended = asyncio.Event()
        self._next_offset = self._end_offset = 0
        self._paused = True
        self.first_offset = 0
        self.copied: dict[int, int] = {}
        self._latest: list[_Row] = []  # a reader that keeps up need not ask the database

    @property
    def end_offsets(self) -> dict[int, int]:
        return {0: self._end_offset}

    async def _run[Result](self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job)

    async def open(self) -> None:
        try:
            await self._run(self._connect)
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise LogBroken(
                    f"{self._path.parent} is in use by another kcenter; "
                    "stop that one or choose another --data-dir"
                ) from None
            raise LogBroken(f"cannot open {self._path}: {error}") from None

    def _connect(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as on_failure:
            db = self._db = sqlite3.connect(self._path, timeout=0)
            on_failure.callback(db.close)
            # The exclusive lock lasts as long as the connection, and keeps a second service out.
            db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; BEGIN EXCLUSIVE; COMMIT;"
            )
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise LogBroken(f"{self._path} has format {version}; upgrade kcenter to read it")
            if version < FORMAT_VERSION:
                db.executescript(_SCHEMA)
            (self.first_offset,) = db.execute("SELECT first_offset FROM upgrade").fetchone()
            (self._end_offset,) = db.execute(
                "SELECT coalesce(max(offset) + 1, 0) FROM records"
            ).fetchone()
            on_failure.pop_all()

    async def close(self) -> None:
        await self._run(self._db.close)
        self._thread.shutdown()

    async def partition_count(self) -> int:
        return 1

    async def serve(self, listener: Listener) -> None:
        listener.assigned({0})
        await asyncio.Future()

    async def confirmed(self) -> None:
        """The lock on the file is the lease."""

    async def owners(self) -> dict[int, str]:
        return {}

    async def extent(self, partition: int) -> range:
        first = await self._run(lambda: self._select(0, most_bytes=0))
        trimmed = first and first[0].offset > _FIRST_OFFSET
        return range(first[0].offset if trimmed else 0, self._end_offset)

    async def fetch(self, partition: int, offset: int) -> Batch:
        rows = await self._run(lambda: self._select(offset, _BATCH_BYTES))
        if not rows or rows[0].offset > max(offset, _FIRST_OFFSET):
            raise LogUnavailable(f"the embedded log has no record at offset {offset}")
        return Batch(0, rows, offset, rows[-1].offset + 1)

    def resume(self, partition: int, offset: int) -> None:
        self._next_offset = offset
        self._paused = False
        self._appended.set()

    def pause(self, partition: int) -> None:
        self._paused = True

    async def read(self) -> list[Batch]:
        if self._paused or self._next_offset >= self._end_offset:
            self._appended.clear()
            await wait_for_event(self._appended, 1)
        if self._paused or self._next_offset >= self._end_offset:
            return []
        start = self._next_offset
        rows = self._latest
        self._latest = []
        if rows and rows[0].offset == start:
            batch = Batch(0, rows, start, rows[-1].offset + 1)
        else:
            batch = await self.fetch(0, start)
        if self._next_offset == start:  # unless it has been resumed elsewhere meanwhile
            self._next_offset = batch.stop
        return [batch]

    def _select(self, start: int, most_bytes: int) -> list[_Row]:
        rows = []
        size = 0
        query = "SELECT * FROM records WHERE offset >= ? ORDER BY offset"
        with contextlib.closing(self._db.execute(query, (start,))) as cursor:
            for offset, time_ms, key, value, headers in cursor:
                rows.append(_Row(offset, time_ms, key, value, msgspec.msgpack.decode(headers)))
                size += len(value or b"") + len(headers)
                if size >= most_bytes:
                    break
        return rows

    async def append(self, records: Sequence[Outgoing]) -> dict[int, int]:
        try:
            self._latest = await self._run(lambda: self._insert(records))
        except sqlite3.Error as error:
            raise LogUnavailable(f"cannot write to the embedded log: {error}") from None
        finally:
            self._appended.set()
        return {0: self._latest[-1].offset + 1}

    def _insert(self, records: Sequence[Outgoing]) -> list[_Row]:
        time_ms = int(self._wall() * 1000)
        rows = []
        with self._db:
            for _, value, headers, key in records:
                fields = time_ms, key, value, msgspec.msgpack.encode(headers)
                cursor = self._db.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?)", fields)
                rows.append(_Row(cursor.lastrowid or 0, time_ms, key, value, headers))
        self._end_offset = rows[-1].offset + 1
        return rows

    async def trim(self, partition: int, before: int) -> None:
        try:
            while await self._run(lambda: self._trim_some(before)):
                pass
        except sqlite3.Error as error:
            raise LogUnavailable(f"cannot trim the embedded log: {error}") from None

    def _trim_some(self, before: int) -> bool:
        query = "SELECT offset, length(value) FROM records WHERE offset < ? ORDER BY offset"
        last = None
        size = 0
        with contextlib.closing(self._db.execute(query, (before,))) as cursor:
            while size < _TRIM_BYTES and (row := cursor.fetchone()):
                last = row[0]
                size += row[1] or 0
        with self._db:
            return self._db.execute("DELETE FROM records WHERE offset <= ?", (last,)).rowcount > 0
