"""A P4Runtime session with one switch, for callers that are not asynchronous."""

from __future__ import annotations

import asyncio
import concurrent.futures
import itertools
import logging
import threading
import time
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import finsy.p4client
import grpc
from finsy.grpcutil import GRPCOptions
from finsy.proto import p4r, p4r_grpc

from p4chain.compiler.entries import Entry
from p4chain.errors import Failure
from p4chain.pipeline import Build
from p4chain.runtime.encoding import Encoder
from p4chain.runtime.endpoints import MAX_METADATA_BYTES, GrpcEndpoint
from p4chain.traffic import Tally

T = TypeVar("T")

# Well under gRPC's usual limit of 4 MiB for a message.
UPDATES_PER_WRITE = 8000
CONNECT_SECONDS = 5
_NO_CONNECTION = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


class _LastError(logging.Handler):
    """When connecting fails, finsy only logs the cause and then cancels the caller."""

    error: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.error = record.exc_info[1]


_FINSY_LOG = _LastError()
logging.getLogger("finsy").addHandler(_FINSY_LOG)
# finsy has no options for these. The SWX engine can take minutes over one write, and a failed
# write reports on every update in gRPC's metadata.
finsy.p4client._DEFAULT_RPC_TIMEOUT = 600.0
finsy.p4client.GRPCOptions = lambda **_: GRPCOptions(MAX_METADATA_BYTES, 1000)  # type: ignore


def await_server(endpoint: GrpcEndpoint) -> None:
    """finsy would wait for ever."""
    with endpoint.connect() as channel:
        stub = p4r_grpc.P4RuntimeStub(channel)
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                stub.Capabilities(p4r.CapabilitiesRequest(), timeout=CONNECT_SECONDS)
                return
            except grpc.RpcError as error:
                if error.code() not in _NO_CONNECTION:
                    return
                if time.monotonic() > deadline:
                    cause = str(error.details()).rpartition("last error: ")[2]
                    raise Failure(
                        f"cannot reach the switch at {endpoint.address}: {cause}",
                        "check that it runs, and the target file's address and tls",
                    ) from None
            time.sleep(0.05)


class SwitchClient:
    """Connecting loads the pipeline afresh, with empty tables."""

    def __init__(self, endpoint: GrpcEndpoint, build: Build, device_id: int = 1) -> None:
        self._encoder = Encoder(build.p4info)
        await_server(endpoint)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        tls = endpoint.tls
        # A later controller outranks an earlier one, whose stream may not have closed yet.
        options = finsy.SwitchOptions(
            p4info=self._encoder.info,  # type: ignore[arg-type]
            p4blob=build.binary,
            p4force=True,
            device_id=device_id,
            initial_election_id=time.time_ns(),
            channel_credentials=tls
            and finsy.GRPCCredentialsTLS(
                cacert=tls.ca,
                cert=tls.certificate,
                private_key=tls.key,
                target_name_override=tls.name,
            ),
        )
        self._switch = finsy.Switch("p4chain", endpoint.address, options)
        try:
            self._call(self._switch.__aenter__())
        except BaseException:
            self._stop_loop()
            raise

    def close(self) -> None:
        try:
            self._call(self._switch.__aexit__(None, None, None))
        finally:
            self._stop_loop()

    def _stop_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except (finsy.P4ClientError, grpc.RpcError) as error:
            raise Failure(f"P4Runtime: {str(error)[:600]}") from None
        except concurrent.futures.CancelledError:
            raise Failure(f"P4Runtime: {_FINSY_LOG.error or 'the connection ended'}") from None

    def insert(self, entries: Iterable[Entry]) -> None:
        self._write(map(self._encoder.insertion, entries))

    def delete(self, entries: Iterable[Entry]) -> None:
        inserted = (self._encoder.insertion(entry).entity for entry in entries)
        self._write(p4r.Update(type=p4r.Update.DELETE, entity=entity) for entity in inserted)

    def _write(self, updates: Iterator[p4r.Update]) -> None:
        while batch := list(itertools.islice(updates, UPDATES_PER_WRITE)):
            self._call(self._switch.write(batch))

    def read_counter(self, name: str, indexes: Sequence[int]) -> dict[int, Tally]:
        counter = self._encoder.counters[name]

        async def read(part: Sequence[int]) -> dict[int, Tally]:
            cells = (p4r.CounterEntry(counter_id=counter, index=p4r.Index(index=n)) for n in part)
            found: Any = self._switch.read([p4r.Entity(counter_entry=cell) for cell in cells])
            return {c.index: Tally(c.packet_count, c.byte_count) async for c in found}

        tallies: dict[int, Tally] = {}
        for start in range(0, len(indexes), UPDATES_PER_WRITE):
            tallies |= self._call(read(indexes[start : start + UPDATES_PER_WRITE]))
        return tallies
