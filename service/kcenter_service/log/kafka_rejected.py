"""Copies rejected events to their own topic, at least once."""

import asyncio
import logging
from collections.abc import Sequence

from kcenter_service.log.base import Batch, LogUnavailable, Outgoing
from kcenter_service.log.kafka_group import Group
from kcenter_service.log.kafka_writer import KafkaWriter

_INTERVAL_S = 0.25
_MOST_PENDING_BYTES = 16 << 20
_OVERHEAD_BYTES = 1_000

logger = logging.getLogger(__name__)


class RejectedCopies:
    """The group's offsets mark what has been copied, so that a replay does not copy it again."""

    def __init__(self, writer: KafkaWriter, group: Group) -> None:
        self._writer, self._group = writer, group
        self._pending: list[Outgoing] = []
        self._applied: dict[int, int] = {}
        self._turn = asyncio.Lock()

    async def add(self, batch: Batch, rejected: Sequence[tuple[int, Outgoing]]) -> None:
        copied = self._group.offsets.get(batch.partition, 0)
        self._pending += [copy for offset, copy in rejected if offset >= copied]
        self._applied[batch.partition] = batch.next_offset
        while rejected and self._pending_bytes > _MOST_PENDING_BYTES:
            await self._try_to_flush()

    @property
    def _pending_bytes(self) -> int:
        return sum(len(copy.value or b"") + _OVERHEAD_BYTES for copy in self._pending)

    async def flush(self) -> None:
        async with self._turn:
            applied, count = dict(self._applied), len(self._pending)
            try:
                await self._writer.send(topic := self._writer.rejected_topic, self._pending[:count])
            except LogUnavailable as error:
                cause = f"cannot copy rejected events to {topic}, which must exist: {error}"
                raise LogUnavailable(cause) from None
            del self._pending[:count]
        offsets = self._group.offsets
        offsets |= {p: max(offsets[p], applied[p]) for p in offsets.keys() & applied.keys()}

    async def _try_to_flush(self) -> None:
        try:
            await self.flush()
        except LogUnavailable as error:
            logger.error("%s", error)
            await asyncio.sleep(1)

    async def keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_S)
            await self._try_to_flush()
