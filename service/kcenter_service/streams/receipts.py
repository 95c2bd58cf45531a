"""What became of the records that a request wrote."""

from collections import Counter

import msgspec

RECEIPT_HEADER = "kcenter-request"  # its value is the request's token


class Applied(msgspec.Struct, tag=True):
    """One record's outcomes, and the first of its faults."""

    token: bytes
    offset: int
    outcomes: dict[str, int]
    fault: str | None


class Receipt(dict[tuple[int, int], Applied]):
    """By partition and offset, since a handover may apply a record again."""

    @property
    def outcomes(self) -> Counter[str]:
        return sum((Counter(applied.outcomes) for applied in self.values()), Counter())

    @property
    def fault(self) -> str | None:
        return next(filter(None, (applied.fault for applied in self.values())), None)
