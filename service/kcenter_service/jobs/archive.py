"""Jobs in the store: a folder each, of files that are never rewritten.

`request.json` makes a job exist, and is written after its data. An `attempt-N` is written before
each start. `outcome.json` is created only if it is absent, so if two replicas both take themselves
for the job's owner, the first to finish or cancel it decides.

- `request.json`: `task`, the number of `points`, `created_at`, the stream's `snapshot`, `format`.
- `data.npz`: `points`, or `rankings` and `distances`, with `ids` and `groups` as JSON. A fair job
  or a job on a stream may add `attributes` and `table`, as JSON objects of columns, and `payloads`,
  as in a checkpoint. A stream that rounds its points adds the number `angle_error`. The file
  is removed when the job ends.
- `attempt-N`: empty.
- `outcome.json`: `status`, `finished_at`, `error` and the name of the `result` file.
"""

import secrets
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import msgspec

from kcenter_service.jobs.worker import KINDS, Kind, Task
from kcenter_service.storage import Storage, StorageUnavailable

# Format 2 adds solve jobs, attributes, tables and payloads to format 1, and 3 adds `angle_error`.
FORMAT_VERSION = 3
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ID_PATTERN = "[0-9a-f]{24}"
_REQUEST = "request.json"
_DATA = "data.npz"
_OUTCOME = "outcome.json"
_ATTEMPT = "attempt-"


def new_id(now: float) -> str:
    return f"{int(now):010x}{secrets.token_hex(7)}"


def time_of(id: str) -> int:
    return int(id[:10], 16)


class Snapshot(msgspec.Struct):
    """Which of a stream's points a job has."""

    stream: str
    as_of: float
    offsets: dict[int, int]


class Request(msgspec.Struct):
    """What a job was asked to do."""

    task: Task
    points: int
    created_at: float
    snapshot: Snapshot | None
    format: int = FORMAT_VERSION


class Outcome(msgspec.Struct):
    """How a job ended."""

    status: Literal["succeeded", "failed", "cancelled"]
    finished_at: float
    error: str | None = None
    result: str | None = None  # the file's name


@dataclass
class Job:
    """All that the store knows of one job, but for its data."""

    id: str
    request: Request
    outcome: Outcome | None = None
    attempts: int = 0
    progress: float = 0.0

    @property
    def kind(self) -> Kind:
        return next(kind for kind, task in KINDS.items() if isinstance(self.request.task, task))


class Archive:
    """Reads and writes the jobs' folders."""

    def __init__(self, storage: Storage, log_name: str) -> None:
        self._storage = storage
        self._folder = f"jobs/{log_name}"

    def _key(self, id: str, name: str) -> str:
        return f"{self._folder}/{id}/{name}"

    async def files(self, id: str | None = None) -> dict[str, list[str]]:
        """Their names, by id."""
        names = defaultdict(list)
        for key in await self._storage.keys(self._folder + (f"/{id}" if id else "")):
            *_, folder, name = key.split("/")
            names[folder].append(name)
        return names

    async def add(self, job: Job, data: bytes) -> None:
        await self._storage.put(self._key(job.id, _DATA), data)
        await self._storage.put(self._key(job.id, _REQUEST), msgspec.json.encode(job.request))

    async def load(self, id: str, names: list[str]) -> Job | None:
        if (text := await self._storage.get(self._key(id, _REQUEST))) is None:
            return None
        request = msgspec.json.decode(text, type=Request)
        if not 1 <= request.format <= FORMAT_VERSION:
            raise msgspec.ValidationError(f"it has format {request.format}; upgrade kcenter")
        attempts = sum(name.startswith(_ATTEMPT) for name in names)
        return Job(id, request, await self._outcome(id), attempts)

    async def _outcome(self, id: str) -> Outcome | None:
        text = await self._storage.get(self._key(id, _OUTCOME))
        return None if text is None else msgspec.json.decode(text, type=Outcome)

    async def data(self, job: Job) -> bytes | None:
        return await self._storage.get(self._key(job.id, _DATA))

    async def result(self, job: Job) -> bytes:
        assert job.outcome is not None
        key = self._key(job.id, job.outcome.result or "")
        if (content := await self._storage.get(key)) is None:
            raise StorageUnavailable(f"the store has no {key}")
        return content

    async def begin_attempt(self, job: Job) -> None:
        await self._storage.put(self._key(job.id, f"{_ATTEMPT}{job.attempts + 1}"), b"")
        job.attempts += 1

    async def withdraw_attempt(self, job: Job) -> None:
        """It was stopped through no fault of the job's."""
        await self._storage.delete(self._key(job.id, f"{_ATTEMPT}{job.attempts}"))
        job.attempts -= 1

    async def conclude(self, job: Job, outcome: Outcome, result: bytes | None = None) -> None:
        if result is not None:
            outcome.result = f"result-{secrets.token_hex(4)}.json"
            await self._storage.put(self._key(job.id, outcome.result), result)
        await self._storage.create(self._key(job.id, _OUTCOME), msgspec.json.encode(outcome))
        job.outcome = await self._outcome(job.id) or outcome
        await self._storage.delete(self._key(job.id, _DATA))

    async def remove(self, id: str) -> None:
        await self._storage.delete(self._key(id, _REQUEST))
        for name in (await self.files(id)).get(id, ()):
            await self._storage.delete(self._key(id, name))
