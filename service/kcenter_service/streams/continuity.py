"""Makes sure that a partition's log goes on where its state ends."""

import asyncio
import logging

from kcenter_service.log.base import LogBroken, LogUnavailable, Mark
from kcenter_service.streams.pipeline import Pipeline

_CHECK_INTERVAL_S = 2

logger = logging.getLogger(__name__)


class Continuity:
    def __init__(self, pipeline: Pipeline, folder: str, skip_lost: bool) -> None:
        self._pipeline, self._log, self._state = pipeline, pipeline.log, pipeline.state
        self._folder, self._skip_lost = folder, skip_lost

    async def check_same_log(
        self, partition: int, offset: int, last: Mark | None, extent: range
    ) -> None:
        differs = offset > extent.stop
        if not differs and last is not None and last.offset in extent:
            found = Mark.of(await self._log.record_at(partition, last.offset))
            compacted = self._state.bindings is not None and found.offset > last.offset
            differs = found != last and not compacted
        if differs:
            raise LogBroken(
                f"the log no longer has the records that were read up to offset {offset}: it was "
                "truncated or replaced. To start again from what it has now, stop every replica "
                f"and remove {self._folder} from the store"
            )

    def waive_loss(self, partition: int, offset: int, start: int) -> None:
        """Raises unless the operator has."""
        loss = f"the log lacks the {start - offset} records from offset {offset}"
        if not self._skip_lost:
            raise LogBroken(
                f"{loss}, and no checkpoint covers them. Check that the store is the right one, "
                "and that no binding has changed; to go on without those records, pass "
                "--skip-lost-records"
            )
        logger.warning("%s; going on without them", loss, extra=self._pipeline.place(partition))
        self._state.metrics.skipped_records.labels(self._log.topic, partition).inc(start - offset)

    async def until_replaced(self, partition: int) -> None:
        """A topic that is made again, and has regrown by the next fetch, gives no error.

        So a record counts as being from the same log only once an earlier one is still there.
        """
        state = self._state
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            latest, last = state.latest_records.get(partition), state.last_records.get(partition)
            if latest is not None and last is not None and latest != last:
                try:
                    extent = await self._log.extent(partition)
                    await self.check_same_log(partition, last.offset + 1, last, extent)
                except LogBroken:
                    return
                except LogUnavailable:
                    continue
                state.last_records[partition] = latest
