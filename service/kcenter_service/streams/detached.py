"""A stream that has left the writer thread, so that it cannot hold up the others.

It has a cursor of its own, and works on another thread. The writer hands it its steps through an
inbox. If those pile up, the inbox is emptied, and the stream reads them from the log when it can.
"""

import logging
import threading
from collections import deque
from dataclasses import dataclass, field

from kcenter.partitioned import NoRoom, Op
from kcenter_service.errors import NotReady
from kcenter_service.events.records import Configure
from kcenter_service.log.base import Batch
from kcenter_service.streams.clock import Present
from kcenter_service.streams.cursor import Arrivals, Cursor, Step
from kcenter_service.streams.outcomes import WriteResult
from kcenter_service.streams.rejections import RejectedEvents, Rejections
from kcenter_service.streams.stream import Stream
from kcenter_service.streams.stream_set import Context, Outbox, StreamSet

MOST_INBOX_BYTES = 16 << 20
_STEP_BYTES = 2_000

logger = logging.getLogger(__name__)


@dataclass
class _Inbox:
    """All of a stream's steps from the offset `start` on that it has not applied yet."""

    start: int
    steps: deque[tuple[Step, int]] = field(default_factory=deque)  # each with its size
    received_bytes: int = 0  # the writer adds to this one, and the stream's thread to the next
    applied_bytes: int = 0


class DetachedStream(StreamSet):
    """One stream with a place of its own in the log. Whoever works on it holds `lock`.

    It is in one of these states:

    - Running: it applies its steps and answers.
    - Suspended (`suspension`): it does not answer, from when it lacks memory or meets a fault until
      it has caught up again. Meanwhile it may be `blocked`, so that its next step is only retried
      now and then, or `failed`, so that it must first go back to a checkpoint.
    - `closed`: it was deleted or handed over, or the writer thread has taken it back.
    """

    def __init__(
        self, name: str, cursor: Cursor, context: Context, rejections: Rejections, outbox: Outbox
    ) -> None:
        super().__init__(cursor, context, rejections, outbox)
        self.name = name
        self.lock = threading.Lock()
        self.suspension: str | None = None  # the cause
        self.blocked = False
        self.failed = False
        self.closed = False
        self.last_renewal = -1  # the log's offset after the last renewal that was handed to it
        # The end offsets of settings that were applied during a suspension. Replay skips them.
        self.applied_early: set[int] = set()
        self._inbox = _Inbox(cursor.offset)
        self._early_settings: deque[Step] = deque()
        self._no_renewals_before = 0.0
        self._reported_until = cursor.offset
        self._repeating = False
        self._last_settings = -1  # the offset after the last that were handed to it

    # For the writer thread.

    def receive(self, step: Step) -> None:
        """Take one of this stream's steps, or one without an action, which only moves it on."""
        size = _STEP_BYTES
        if isinstance(step.action, Arrivals):
            size += step.action.events.nbytes
            if (step.action.events["op"] == Op.RENEW.value).any():
                self.last_renewal = step.after.offset
        elif isinstance(step.action, Configure):
            self._last_settings = step.after.offset
            if self.suspension:
                self._early_settings.append(step)
        if self.last_renewal <= self.cursor.offset:
            self._no_renewals_before = step.after.watermark(step.after.setup.topic_of(self.name))
        inbox = self._inbox
        if self.blocked or inbox.received_bytes - inbox.applied_bytes > MOST_INBOX_BYTES:
            self.empty_inbox(step.after)
        else:
            inbox.received_bytes += size
            inbox.steps.append((step, size))

    def empty_inbox(self, cursor: Cursor) -> None:
        """The steps before this cursor will be read from the log."""
        self._inbox = _Inbox(cursor.offset)

    def close(self) -> None:
        self.closed = True
        super().close()
        self.interrupt()

    # For any thread.

    def interrupt(self) -> None:
        if (stream := self.streams.get(self.name)) is not None:
            stream.interrupt()

    @property
    def is_outdated(self) -> bool:
        """Whether an answer that it is computing is for nobody, or for earlier settings."""
        return self.closed or self._last_settings > self.cursor.offset

    @property
    def needs_log(self) -> bool:
        return self.cursor.offset < self._inbox.start

    @property
    def has_work(self) -> bool:
        waiting = any(step.action is not None for step, _ in self._inbox.steps.copy())
        return waiting or self.needs_log or bool(self.suspension)

    @property
    def has_early_settings(self) -> bool:
        return bool(self._early_settings)

    @property
    def complaint(self) -> str | None:
        return self.suspension and f"the stream {self.name} is suspended: {self.suspension}"

    def check_not_suspended(self) -> None:
        if complaint := self.complaint:
            raise NotReady(complaint)

    # For the thread that holds the lock.

    def catch_up(self, batch: Batch | None = None) -> None:
        """Apply a batch of the log, if it needs one, and then what the writer has handed it."""
        if self.failed:
            return
        try:
            while self._early_settings:
                step = self._early_settings.popleft()
                self._dispatch(self.name, step)
                self.applied_early.add(step.after.offset)
            inbox = self._inbox
            if batch is not None:
                self._apply_log(batch, inbox.start)
            if self.cursor.offset < inbox.start:
                return
            for _ in range(len(inbox.steps)):
                step, size = inbox.steps[0]
                self._apply_step(step)
                inbox.steps.popleft()
                inbox.applied_bytes += size
            if inbox is self._inbox:
                self._resume()
        except NoRoom as error:
            complaint = self._context.memory.complaint(error.needed_bytes)
            self.suspend(f"{complaint}. It resumes once points have expired or been deleted")
        except Exception:
            self.fail()

    def _apply_log(self, batch: Batch, stop: int) -> None:
        """If a step needs more memory than there is, its records are tried a few at a time."""
        records = [record for record in batch.records if self.cursor.offset <= record.offset < stop]
        try:
            for step in self.cursor.read(
                batch._replace(records=records, stop=min(stop, batch.stop))
            ):
                self._apply_step(step)
        except NoRoom:
            records = [record for record in records if record.offset >= self.cursor.offset]
            if len(records) <= 1:
                raise
            self._apply_log(batch, records[len(records) // 2].offset)
            self._apply_log(batch, stop)

    def _apply_step(self, step: Step) -> None:
        super()._apply_step(step)
        self.blocked = False
        self._reported_until = max(self._reported_until, self.cursor.offset)

    def _dispatch(self, name: str, step: Step) -> None:
        if name == self.name and step.after.offset not in self.applied_early and not self.closed:
            self._repeating = step.after.offset <= self._reported_until
            self._change(name, step)

    def _report(self, news: WriteResult | RejectedEvents) -> None:
        """After a fault it applies steps for the second time, which is no news."""
        if not self._repeating:
            super()._report(news)

    def _present(self, name: str, cursor: Cursor) -> Present:
        present = super()._present(name, cursor)
        if self.suspension is None:
            return present
        return present._replace(no_renewals_before=self._no_renewals_before)

    def refresh_if_due(self) -> None:
        if not self.suspension:
            self.catch_up()
        try:
            if not self.failed and (self.suspension or self.due()):
                self.refresh(self.name)
        except NotReady:
            pass  # it was interrupted
        except Exception:
            self.fail()

    def _refresh(self, stream: Stream) -> None:
        if self.suspension is None:
            super()._refresh(stream)
        else:
            stream.shrink()

    def suspend(self, cause: str) -> None:
        if self.suspension is None:
            logger.warning("suspended a stream: %s", cause, extra={"stream": self.name})
        self.suspension = cause
        self.blocked = True

    def _resume(self) -> None:
        if self.suspension is not None:
            logger.info("resumed a stream", extra={"stream": self.name})
        self.suspension = None
        self.blocked = False
        self.applied_early = {
            offset for offset in self.applied_early if offset > self.cursor.offset
        }

    def fail(self) -> None:
        """Call it while handling the exception."""
        if not self.closed:
            logger.exception("a fault in a stream; please report it", extra={"stream": self.name})
            self.suspend("it met a fault in the service, which the log shows. It is tried again")
        self.failed = True

    def go_back(self, cursor: Cursor, stream: Stream | None) -> None:
        """To how a checkpoint has it. The caller must also empty the inbox."""
        self._drop(self.name)
        if stream is not None:
            self.add(stream)
        self.cursor = cursor
        self.applied_early = set()
        self.failed = False
