"""`cache`: answers HTTP requests from the responses that it has seen."""

from __future__ import annotations

from typing import Annotated

from p4chain.base.errors import InputError
from p4chain.functions.base import FunctionOptions, Place
from p4chain.functions.cache.settings_pb2 import Settings
from p4chain.functions.streaming import Proxy, size_between
from p4chain.functions.tls.function import decrypted_before
from p4chain.match.tree import any_of, equals


class CacheOptions(FunctionOptions):
    memory: Annotated[int, size_between(1 << 20, 1 << 39)] = 256 << 20
    largest: Annotated[int, size_between(1, 1 << 39)] = 0


class Cache(Proxy):
    kind = "cache"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = CacheOptions.read(place.node)
        self.memory, self.largest = options.memory, options.largest or options.memory // 8
        if self.largest > self.memory // 2:
            cause = "one response may take at most half of the memory"
            raise InputError(cause, "lower 'largest' or raise 'memory'", place.where("largest"))
        usual = any_of(equals("dst_port", 80), *decrypted_before(place))
        self.end_connections(options, "cache HTTP", usual)

    def worker_options(self) -> Settings:
        settings = Settings(stream=self.stream_options(), memory=self.memory, largest=self.largest)
        # It raises no alerts, and a label's line would empty it whenever the file grows above it.
        settings.stream.ClearField("label")
        return settings
