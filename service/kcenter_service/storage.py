"""Where checkpoints and jobs are kept: a folder, or an object store. Keys are relative paths."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

lazy from obstore.exceptions import AlreadyExistsError, BaseError
lazy from obstore.store import from_url

_ABANDONED_AFTER_S = 3_600
_UNFINISHED = ".unfinished-"


class StorageUnavailable(Exception):
    """The store cannot be read or written now. What it held before is unchanged."""


Data = bytes | memoryview


class Storage(Protocol):
    """A store of files by key."""

    async def keys(self, prefix: str) -> list[str]:
        """Everything below a folder, sorted."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, data: Data) -> None:
        """Whole or not at all, and durable on return."""

    async def create(self, key: str, data: bytes) -> None:
        """As `put`, but it leaves what is there already."""

    async def delete(self, key: str) -> None: ...


def storage_at(location: str) -> Storage:
    return ObjectStore(location) if "://" in location else Folder(Path(location))


@contextlib.contextmanager
def _using(location: object, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        # A store's XML reply may quote the request, with its credentials.
        cause = str(error).partition("<")[0].partition("\n")[0][:300]
        raise StorageUnavailable(f"cannot use the store at {location}: {cause}") from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _link_or_move(source: str, target: Path) -> None:
    """Leaves a target that exists. Without hard links, as on SMB, two at once may both win."""
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:
        if not target.exists():
            Path(source).replace(target)


class Folder:
    """A folder as the store. A file is written under another name, synced, and then renamed."""

    def __init__(self, root: Path) -> None:
        self._root = root

    async def keys(self, prefix: str) -> list[str]:
        with _using(self._root, OSError):
            return await asyncio.to_thread(lambda: sorted(self._walk(prefix)))

    def _walk(self, prefix: str) -> Iterator[str]:
        """Unlike a glob, it does not take a folder that it cannot read for an empty one."""
        with contextlib.suppress(FileNotFoundError):
            for path in (self._root / prefix).iterdir():
                if path.is_dir():
                    yield from self._walk(f"{prefix}/{path.name}")
                elif not path.name.startswith(_UNFINISHED):
                    yield f"{prefix}/{path.name}"

    async def get(self, key: str) -> bytes | None:
        with _using(self._root, OSError), contextlib.suppress(FileNotFoundError):
            return await asyncio.to_thread((self._root / key).read_bytes)
        return None

    async def put(self, key: str, data: Data) -> None:
        with _using(self._root, OSError):
            await asyncio.to_thread(self._write, self._root / key, data, os.replace)

    async def create(self, key: str, data: bytes) -> None:
        with _using(self._root, OSError), contextlib.suppress(FileExistsError):
            await asyncio.to_thread(self._write, self._root / key, data, _link_or_move)

    def _write(self, path: Path, data: Data, publish: Callable[[str, Path], None]) -> None:
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
                _sync(folder.parent)
        for left in path.parent.glob(f"{_UNFINISHED}*"):  # by a process that was killed
            with contextlib.suppress(FileNotFoundError):
                if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_S:
                    left.unlink()
        descriptor, name = tempfile.mkstemp(prefix=_UNFINISHED, dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            publish(name, path)
        finally:
            Path(name).unlink(missing_ok=True)
        _sync(path.parent)

    async def delete(self, key: str) -> None:
        with _using(self._root, OSError):
            await asyncio.to_thread(self._remove, self._root / key)

    def _remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # unless it is empty now
            path.parent.rmdir()


class ObjectStore:
    """S3, GCS or Azure, by URL. Credentials come from the provider's usual variables."""

    def __init__(self, url: str) -> None:
        self._place = url, BaseError, OSError, ValueError
        with _using(*self._place):
            self._store = from_url(url, retry_config={"max_retries": 3})

    async def keys(self, prefix: str) -> list[str]:
        with _using(*self._place):
            return sorted(item["path"] for item in await self._store.list(prefix).collect_async())

    async def get(self, key: str) -> bytes | None:
        with _using(*self._place), contextlib.suppress(FileNotFoundError):
            return bytes(await (await self._store.get_async(key)).bytes_async())
        return None

    async def put(self, key: str, data: Data) -> None:
        with _using(*self._place):
            await self._store.put_async(key, data)

    async def create(self, key: str, data: bytes) -> None:
        with _using(*self._place), contextlib.suppress(AlreadyExistsError):
            await self._store.put_async(key, data, mode="create")

    async def delete(self, key: str) -> None:
        with _using(*self._place), contextlib.suppress(FileNotFoundError):
            await self._store.delete_async(key)
