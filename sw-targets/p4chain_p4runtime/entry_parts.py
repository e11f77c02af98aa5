"""A TableEntry with its matches and its action left serialized.

Bytes are quick to look up among those seen before; a Python object for each match is slow to make.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from finsy.proto import p4r
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto


class EntryParts(Protocol):
    match: Sequence[bytes]
    action: bytes
    priority: int


def _parser() -> Callable[[bytes], EntryParts]:
    file, field = FileDescriptorProto(name="entry_parts.proto"), FieldDescriptorProto
    message = file.message_type.add(name="EntryParts")
    for name, kind, label in (
        ("match", field.TYPE_BYTES, field.LABEL_REPEATED),
        ("action", field.TYPE_BYTES, field.LABEL_OPTIONAL),
        ("priority", field.TYPE_INT32, field.LABEL_OPTIONAL),
    ):
        number = p4r.TableEntry.DESCRIPTOR.fields_by_name[name].number
        message.field.add(name=name, number=number, type=kind, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    parts = message_factory.GetMessageClass(pool.FindMessageTypeByName(message.name))
    return parts.FromString  # type: ignore[return-value]


parts_of = _parser()
