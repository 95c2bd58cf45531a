"""Decodes Protobuf into dicts, lists, text and numbers, with no generated classes."""

import base64
from collections.abc import Sequence
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (loads the files that need no reference)
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

_OWN_NAME = "the record's schema"


class ProtobufReader:
    """Reads the messages of one schema."""

    def __init__(self, schema: str, references: dict[str, str]) -> None:
        """Each schema is a file descriptor in base64. `references` has the imports, by name."""
        self._pool = descriptor_pool.DescriptorPool()
        self._files = references | {_OWN_NAME: schema}
        self._added: dict[str, FileDescriptorProto] = {}
        self._add(_OWN_NAME)
        self._classes: dict[tuple[int, ...], Any] = {}

    def _add(self, name: str) -> None:
        """Adds a file to the pool, after the files that it imports."""
        if name in self._added:
            return
        if name in self._files:
            data = base64.b64decode(self._files[name])
        else:
            data = descriptor_pool.Default().FindFileByName(name).serialized_pb
        self._added[name] = file = FileDescriptorProto.FromString(data)
        file.name = name
        for needed in file.dependency:
            self._add(needed)
        self._pool.Add(file)

    def _class_at(self, indexes: Sequence[int]) -> Any:
        file = self._added[_OWN_NAME]
        names = [file.package] if file.package else []
        messages = file.message_type
        for index in indexes:
            if not 0 <= index < len(messages):
                raise ValueError(f"it has no message {index}")
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(names)))

    def __call__(self, data: bytes, indexes: tuple[int, ...]) -> Any:
        """`indexes` locate its type: (1, 0) is the first type nested in the file's second."""
        if indexes not in self._classes:
            self._classes[indexes] = self._class_at(indexes)
        return MessageToDict(
            self._classes[indexes].FromString(data),
            always_print_fields_with_no_presence=True,  # or a latitude of 0 would be missing
            preserving_proto_field_name=True,
            descriptor_pool=self._pool,
        )
