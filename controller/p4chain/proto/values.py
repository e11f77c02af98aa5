"""Writes and reads the messages of values.proto."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from p4chain.base import wire
from p4chain.base.addresses import Address, Endpoint, Network
from p4chain.proto import values_pb2

Intervals = tuple[tuple[int, int], ...]

_HALF = 1 << 64
_Test = values_pb2.Box.Test


def as_json(message: Message) -> dict[str, Any]:
    """With every field, by its own name."""
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def address(own: Address) -> values_pb2.Address:
    high, low = divmod(own.value, _HALF)
    return values_pb2.Address(family=own.family, high=high, low=low)


def read_address(message: values_pb2.Address) -> Address:
    return Address(message.family, message.high * _HALF + message.low)


def network(own: Network) -> values_pb2.Network:
    return values_pb2.Network(address=address(own.address), length=own.length)


def read_network(message: values_pb2.Network) -> Network:
    return Network(read_address(message.address), message.length)


def endpoint(own: Endpoint) -> values_pb2.Endpoint:
    return values_pb2.Endpoint(address=address(own.address), port=own.port)


def _halves(own: Iterable[tuple[int, int]]) -> list[int]:
    return [half for ends in own for end in ends for half in divmod(end, _HALF)]


def intervals(own: Iterable[tuple[int, int]]) -> values_pb2.Intervals:
    return values_pb2.Intervals(halves=_halves(own))


def read_intervals(message: values_pb2.Intervals) -> Intervals:
    halves = list(message.halves)
    ends = [high * _HALF + low for high, low in zip(halves[::2], halves[1::2], strict=True)]
    return tuple(zip(ends[::2], ends[1::2], strict=True))


# A large classifier has so many parts that they are joined in their serialized form.


@lru_cache(maxsize=1 << 12)
def _test(field: str, values: Intervals) -> bytes:
    halves = _halves(values)
    packed = wire.nested(
        values_pb2.Intervals.HALVES_FIELD_NUMBER, struct.pack(f"<{len(halves)}Q", *halves)
    )
    test = wire.nested(_Test.FIELD_FIELD_NUMBER, field.encode()) + wire.nested(
        _Test.VALUES_FIELD_NUMBER, packed
    )
    return wire.nested(values_pb2.Box.TESTS_FIELD_NUMBER, test)


def region(boxes: Iterable[Mapping[str, Intervals]]) -> bytes:
    """As an item for `classifier`."""
    tests = (b"".join(map(_test, box, box.values())) for box in boxes)
    joined = b"".join(wire.nested(values_pb2.Region.BOXES_FIELD_NUMBER, box) for box in tests)
    return wire.nested(values_pb2.Classifier.ITEMS_FIELD_NUMBER, joined)


def classifier(regions: Iterable[bytes]) -> values_pb2.Classifier:
    return values_pb2.Classifier.FromString(b"".join(regions))
