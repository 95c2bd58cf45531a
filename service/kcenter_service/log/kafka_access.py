"""How to reach Kafka, and what becomes of the client's errors."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError

from kcenter_service.log.base import LogUnavailable


@dataclass(frozen=True)
class KafkaAccess:
    servers: str
    security: dict[str, Any] = field(default_factory=dict, repr=False)  # aiokafka's options

    @property
    def options(self) -> dict[str, Any]:
        """For every aiokafka client."""
        return {"bootstrap_servers": self.servers, "metadata_max_age_ms": 5000, **self.security}

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (KafkaError, TimeoutError, OSError, ValueError) as error:
            cause = str(error) or "no answer in time"
            raise LogUnavailable(f"Kafka at {self.servers} is not available ({cause})") from None


async def stop_client(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """With the broker down, a producer would flush for ever and a consumer leaks a cancellation.

    Nothing is lost by giving up: every write that was acknowledged has been flushed already.
    """
    stopping = asyncio.create_task(client.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()
