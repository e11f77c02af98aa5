"""A P4Runtime session with one switch, for callers that are not asynchronous."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Coroutine, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import finsy.p4client
import grpc
from finsy.grpcutil import GRPCOptions
from finsy.proto import p4r, p4r_grpc

from p4chain.compiler.entries import Entry
from p4chain.errors import Failure, Unreachable
from p4chain.pipeline import Build
from p4chain.runtime import wire
from p4chain.runtime.encoding import Encoder
from p4chain.runtime.endpoints import MAX_METADATA_BYTES, GrpcEndpoint
from p4chain.traffic import Tally

T = TypeVar("T")

# Well under gRPC's usual limit of 4 MiB for a message.
UPDATES_PER_WRITE = 8000
# Our own switch takes more, and builds a table anew for each write. So there the writes grow.
_MOST_UPDATES_PER_WRITE = 40_000
_UPDATES = p4r.WriteRequest.UPDATES_FIELD_NUMBER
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


def await_server(endpoint: GrpcEndpoint, seconds: float = CONNECT_SECONDS) -> None:
    """finsy would wait for ever."""
    with endpoint.connect() as channel:
        stub = p4r_grpc.P4RuntimeStub(channel)
        deadline = time.monotonic() + seconds
        while True:
            try:
                stub.Capabilities(p4r.CapabilitiesRequest(), timeout=CONNECT_SECONDS)
                return
            except grpc.RpcError as error:
                if error.code() not in _NO_CONNECTION:
                    return
                if time.monotonic() > deadline:
                    cause = str(error.details()).rpartition("last error: ")[2]
                    raise Unreachable(
                        f"cannot reach the switch at {endpoint.address}: {cause}",
                        "check that it runs, and the target file's address and tls",
                    ) from None
            time.sleep(0.05)


def _result(answer: concurrent.futures.Future[T]) -> T:
    try:
        return answer.result()
    except (finsy.P4ClientError, grpc.RpcError) as error:
        raise Failure(f"P4Runtime: {str(error)[:600]}") from None
    except concurrent.futures.CancelledError:
        raise Failure(f"P4Runtime: {_FINSY_LOG.error or 'the connection ended'}") from None


class SwitchClient:
    def __init__(
        self,
        endpoint: GrpcEndpoint,
        build: Build,
        device_id: int = 1,
        *,
        afresh: bool = True,
        takes_large_writes: bool = False,
    ) -> None:
        """Loads the pipeline, with empty tables; unless `afresh`, only if it runs another."""
        self.encoder = Encoder(build.p4info)
        self.written = 0  # updates of entries so far
        self._device_id = device_id
        self._most_updates = _MOST_UPDATES_PER_WRITE if takes_large_writes else UPDATES_PER_WRITE
        await_server(endpoint)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        tls = endpoint.tls
        # A later controller outranks an earlier one, whose stream may not have closed yet.
        options = finsy.SwitchOptions(
            p4info=self.encoder.info,  # type: ignore[arg-type]
            p4blob=build.binary,
            p4force=afresh,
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
        # Reads need no arbitration, and finsy would turn each answer into objects of its own.
        self._channel = endpoint.connect()
        self._stub = p4r_grpc.P4RuntimeStub(self._channel)

    def close(self) -> None:
        self._channel.close()
        with contextlib.suppress(Failure):
            self._call(self._switch.__aexit__(None, None, None))
        self._stop_loop()

    @property
    def is_primary(self) -> bool:
        return self._switch.is_up and self._switch.is_primary

    @property
    def is_outranked(self) -> bool:
        return self._switch.is_up and not self._switch.is_primary

    def _stop_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return _result(asyncio.run_coroutine_threadsafe(work, self._loop))

    def insert(self, entries: Iterable[Entry]) -> None:
        rows = self.encoder.rows_of(entries)
        self.write(map(partial(self.encoder.serialized_update, p4r.Update.INSERT), rows))

    def write(self, updates: Iterable[p4r.Update | bytes]) -> None:
        """Bytes are a serialized update of an entry.

        Each batch is made while the switch works on the one before.
        """
        fields, sent = map(self._as_field, updates), 0
        batch = list(itertools.islice(fields, UPDATES_PER_WRITE))
        while batch:
            answer = asyncio.run_coroutine_threadsafe(self._send(b"".join(batch)), self._loop)
            sent += len(batch)
            size = max(UPDATES_PER_WRITE, min(sent // 2, self._most_updates))
            try:
                batch = list(itertools.islice(fields, size))
            finally:
                _result(answer)

    def _as_field(self, update: p4r.Update | bytes) -> bytes:
        self.written += isinstance(update, bytes) or update.entity.HasField("table_entry")
        text = update if isinstance(update, bytes) else update.SerializeToString()
        return wire.nested(_UPDATES, text)

    async def _send(self, fields: bytes) -> None:
        # finsy's own `write` would copy the updates one by one.
        if (client := self._switch._p4client) is None or not self._switch.is_up:
            raise Unreachable("the connection to the switch has ended")
        request = p4r.WriteRequest.FromString(fields)
        request.device_id = self._device_id
        await client.request(request)

    def _read(self, entities: Sequence[p4r.Entity], seconds: float = 120) -> list[p4r.Entity]:
        request = p4r.ReadRequest(device_id=self._device_id, entities=entities)
        try:
            return [e for part in self._stub.Read(request, timeout=seconds) for e in part.entities]
        except grpc.RpcError as error:
            cause = "it does not answer" if error.code() in _NO_CONNECTION else error.details()
            raise Unreachable(f"cannot read the switch: {cause}") from None

    def read_entries(self) -> list[p4r.TableEntry]:
        return [
            found.table_entry for found in self._read([p4r.Entity(table_entry=p4r.TableEntry())])
        ]

    def read_generation(self) -> int:
        wanted = self._generation_update(0).entity
        wanted.table_entry.ClearField("action")
        (found,) = self._read([wanted], CONNECT_SECONDS)
        return sum(int.from_bytes(p.value) for p in found.table_entry.action.action.params)

    def set_generation(self, generation: int) -> None:
        self.write([self._generation_update(generation)])

    def _generation_update(self, generation: int) -> p4r.Update:
        entry = Entry("generations", (), "set_generation", {"generation": generation})
        update = self.encoder.update(p4r.Update.MODIFY, self.encoder.row(entry))
        update.entity.table_entry.is_default_action = True
        return update

    def _cells(self, name: str, indexes: Sequence[int]) -> list[p4r.Entity]:
        counter = self.encoder.counters[name]
        cells = (p4r.CounterEntry(counter_id=counter, index=p4r.Index(index=n)) for n in indexes)
        return [p4r.Entity(counter_entry=cell) for cell in cells]

    def read_counter(self, name: str, indexes: Sequence[int]) -> dict[int, Tally]:
        tallies = {}
        for start in range(0, len(indexes), UPDATES_PER_WRITE):
            for found in self._read(self._cells(name, indexes[start : start + UPDATES_PER_WRITE])):
                cell = found.counter_entry
                tallies[cell.index.index] = Tally(cell.data.packet_count, cell.data.byte_count)
        return tallies

    def clear_counter(self, name: str, indexes: Sequence[int]) -> None:
        cells = self._cells(name, indexes)
        for cell in cells:
            cell.counter_entry.data.SetInParent()
        self.write(p4r.Update(type=p4r.Update.MODIFY, entity=cell) for cell in cells)
