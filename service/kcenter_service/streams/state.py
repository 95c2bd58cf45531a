"""Every stream, as far as the log has been applied. Only the writer thread touches it."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kcenter import Solution
from kcenter_service.events.control import Control
from kcenter_service.events.faults import Fault
from kcenter_service.events.settings import StreamSettings
from kcenter_service.streams.errors import Conflict, NotFound
from kcenter_service.streams.metrics import Metrics
from kcenter_service.streams.rejections import Rejections
from kcenter_service.streams.stream import Part, Stream


@dataclass
class Receipt:
    """What became of the records that one request wrote."""

    outcomes: Counter[str] = field(default_factory=Counter)
    faults: list[Fault] = field(default_factory=list)


class Answer(NamedTuple):
    solution: Solution
    settings: StreamSettings
    live_points: int | None
    as_of: float | None
    offsets: dict[int, int]
    epoch: str | None


class State:
    def __init__(self, defaults: StreamSettings, wall: Callable[[], float]) -> None:
        self.streams: dict[str, Stream] = {}
        self.offsets: dict[int, int] = {}
        # For each partition, a time before which it has no more records to come.
        self.settled: dict[int, float] = {}
        self.receipts: dict[bytes, Receipt] = {}
        self.rejections = Rejections()
        self.metrics = Metrics()
        self.defaults = defaults
        self._logged_defaults: dict[int, StreamSettings] = {}
        self._wall, self._latest_wall = wall, -math.inf

    def wall(self) -> float:
        """The wall clock, held still whenever the system sets it back."""
        self._latest_wall = max(self._latest_wall, self._wall())
        return self._latest_wall

    def stream(self, name: str) -> Stream:
        """Brought up to the present."""
        if name not in self.streams:
            hint = "; its events were rejected" if self.rejections.latest(name) else ""
            raise NotFound(f"there is no stream {name}{hint}. Its first valid event creates it")
        self.streams[name].advance(self.wall(), self.settled)
        return self.streams[name]

    def part(self, name: str, partition: int) -> Part:
        """The stream on one partition, or what it would be if an event created it there."""
        if name in self.streams and partition in self.streams[name].parts:
            return self.streams[name].parts[partition]
        return Part(self._logged_defaults.get(partition, self.defaults))

    def summary(self, name: str) -> Part:
        return self.streams[name].summary if name in self.streams else Part(self.defaults)

    def obey(self, partition: int, control: Control) -> None:
        name = control.stream
        if control.op == "defaults":
            self._logged_defaults[partition] = StreamSettings.model_validate(control.settings)
        elif control.op == "delete":
            self._delete(name, partition)
        else:
            stream, part = self.streams.get(name, Stream(name)), self.part(name, partition)
            exists = partition in stream.parts
            if not exists or (control.op == "configure" and control.revision >= part.revision):
                part.settings, part.revision = part.reconfigured(control.settings), control.revision
                part.fixed |= control.fixed
                stream.configure(partition, part)
                self.streams[name] = stream

    def _delete(self, name: str, partition: int) -> None:
        self.rejections.drop(name, partition)
        if name in self.streams:
            self.streams[name].drop(partition)
            if not self.streams[name].parts:
                del self.streams[name]
                self.metrics.forget(name)

    def has_current_defaults(self, partition: int) -> bool:
        return self._logged_defaults.get(partition) == self.defaults

    def answer(self, name: str) -> Answer:
        started = time.perf_counter()
        stream = self.stream(name)
        settings, model = stream.summary.settings, stream.model()
        solution, as_of = Solution.empty(0), self.wall() if settings.clock == "wall" else None
        if model is not None:
            solution, as_of = model.solution(), model.now
            self.metrics.answered(name, model, solution, time.perf_counter() - started)
        steady = settings.mode == "full"
        if steady and as_of is not None:
            stream.feed.record(solution, settings.k, as_of)
        epoch = stream.feed.epoch if steady else None
        return Answer(solution, settings, stream.live_points, as_of, dict(self.offsets), epoch)

    def refresh(self, name: str) -> None:
        """Expire, answer and export, whether or not anyone asks."""
        try:
            self.answer(name)
        except (NotFound, Conflict):
            return
