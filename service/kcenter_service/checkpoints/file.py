"""A checkpoint as an `.npz` file: `manifest` is JSON in which each array is a member's name."""

import io
import zipfile
from typing import Any

import msgspec
import numpy as np

from kcenter.arrays import AnyArray
from kcenter_service.checkpoints.image import Arrays, PartitionImage
from kcenter_service.checkpoints.objects import OBJECT_COLUMNS, decode_objects, encode_objects
from kcenter_service.log.base import LogBroken

FORMAT_VERSION = 1


class CorruptCheckpoint(Exception):
    """The file is damaged. An older one may serve."""


class _Manifest(msgspec.Struct):
    format: int
    state: msgspec.Raw


def _all_arrays(image: PartitionImage) -> list[Arrays]:
    return [stream.arrays for stream in image.streams.values() if stream.arrays is not None]


def write_checkpoint(image: PartitionImage) -> bytes:
    """Uses the image up."""
    members: dict[str, Any] = {}

    def name_of(array: AnyArray) -> str:
        members[name := str(len(members))] = array
        return name

    for arrays in _all_arrays(image):
        for name in arrays.keys() & OBJECT_COLUMNS:
            arrays[name] = encode_objects(name, arrays[name])
    state = msgspec.Raw(msgspec.json.encode(image, enc_hook=name_of))
    manifest = np.frombuffer(msgspec.json.encode(_Manifest(FORMAT_VERSION, state)), np.uint8)
    np.savez(file := io.BytesIO(), manifest=manifest, **members)
    return file.getvalue()


def _read(data: bytes) -> PartitionImage:
    with np.load(io.BytesIO(data), allow_pickle=False) as members:
        # Before any array's header is believed, and only of a file that cannot grow on the way.
        if any(item.compress_type != zipfile.ZIP_STORED for item in members.zip.infolist()):
            raise ValueError("it is compressed")
        if members.zip.testzip() is not None:
            raise ValueError("a checksum does not match")
        manifest = msgspec.json.decode(members["manifest"].data, type=_Manifest)
        if manifest.format > FORMAT_VERSION:
            raise LogBroken(f"a checkpoint has format {manifest.format}; upgrade kcenter")
        image = msgspec.json.decode(
            manifest.state, type=PartitionImage, dec_hook=lambda _, name: members[name]
        )
    for arrays in _all_arrays(image):
        for name in arrays.keys() & OBJECT_COLUMNS:
            arrays[name] = np.fromiter(decode_objects(name, arrays[name]), object)
    return image


def read_checkpoint(data: bytes) -> PartitionImage:
    try:
        return _read(data)
    except LogBroken:
        raise
    except Exception as error:  # zipfile and numpy raise a dozen kinds, and document few
        raise CorruptCheckpoint(f"{type(error).__name__}: {error}"[:300]) from None
