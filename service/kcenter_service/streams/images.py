"""Takes one partition out of the state as an image, and puts an image in."""

from collections.abc import Callable

from kcenter_service.checkpoints.file import CorruptCheckpoint, write_checkpoint
from kcenter_service.checkpoints.image import PartitionImage, StreamImage, from_time, to_time
from kcenter_service.config.stream import StreamSettings
from kcenter_service.streams.homes import Homes
from kcenter_service.streams.part import Part
from kcenter_service.streams.state import Defaults, State


def capture(
    state: State, partition: int, only: Homes | None = None, seated: Homes | None = None
) -> Callable[[], bytes]:
    """Quick, for the writer thread. The result makes the file, on any thread and only once."""
    streams, frozen = {}, {}
    for name, stream in state.streams.items():
        if (part := stream.parts.get(partition)) and (only is None or name in only):
            seats = stream.feed.seats if seated and name in seated else None
            streams[name] = StreamImage(part.image(), None, seats)
            if part.has_points:
                frozen[name] = stream.freeze(partition)
    defaults = state.logged_defaults.get(partition)
    image = PartitionImage(
        partition=partition,
        next_offset=state.offsets[partition],
        last_record=state.last_records.get(partition),
        settled=to_time(state.settled[partition]),
        defaults=None if defaults is None else defaults.settings.model_dump(),
        max_streams=None if defaults is None else defaults.max_streams,
        streams=streams,
        rejections=[r for r in state.rejections.of(partition) if only is None or r.stream in only],
    )

    def finish() -> bytes:
        for name, gather in frozen.items():
            streams[name].arrays = gather()
        return write_checkpoint(image)

    return finish


def restore(state: State, image: PartitionImage) -> None:
    """In place of whatever the state had of the partition. A bad image leaves nothing of it."""
    state.begin(partition := image.partition)
    try:
        state.settled[partition] = from_time(image.settled)
        if image.defaults is not None:
            settings = StreamSettings.model_validate(image.defaults)
            state.logged_defaults[partition] = Defaults(settings, image.max_streams)
        for name, saved in image.streams.items():
            part = Part.from_image(saved.part)
            state.open(name).restore(partition, part, saved.arrays, saved.seats)
            state.stream(name)
    except ValueError as error:
        state.drop(partition)
        raise CorruptCheckpoint(str(error)[:300]) from None
    for rejection in image.rejections:
        state.rejections.add(rejection)
    state.offsets[partition], state.last_records[partition] = image.next_offset, image.last_record
