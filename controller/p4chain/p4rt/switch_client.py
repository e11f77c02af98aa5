"""A P4Runtime session with one switch, for callers that are not asynchronous."""

from __future__ import annotations

import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import finsy
import grpc
from finsy.proto import p4r, p4r_grpc, rpc_code, rpc_status

from p4chain.base import wire
from p4chain.base.endpoints import FOLLOWS_PLAN, GrpcEndpoint
from p4chain.base.errors import Failure, Unreachable
from p4chain.base.watchdog import CALL_SECONDS
from p4chain.compiler.entries import Entry
from p4chain.p4rt.encoding import Encoder
from p4chain.pipeline.compiled import Build
from p4chain.pipeline.p4info import is_for_controller
from p4chain.pipeline.traffic import Tally

# Well under gRPC's usual limit of 4 MiB for a message.
UPDATES_PER_WRITE = 8000
# Our own switch takes more, and builds a table anew for each write. So there the writes grow.
_MOST_UPDATES_PER_WRITE = 40_000
_UPDATES = p4r.WriteRequest.UPDATES_FIELD_NUMBER
CONNECT_SECONDS, _ONE_TRY_SECONDS = 5, 2
_NO_CONNECTION = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_WATCH_SECONDS = 0.5


def await_server(
    endpoint: GrpcEndpoint,
    seconds: float = CONNECT_SECONDS,
    check: Callable[[], None] = lambda: None,
) -> None:
    """`check` can end the wait by failing."""
    with endpoint.connect() as channel:
        stub = p4r_grpc.P4RuntimeStub(channel)
        deadline = time.monotonic() + seconds
        while True:
            check()
            try:
                stub.Capabilities(p4r.CapabilitiesRequest(), timeout=max(seconds, _ONE_TRY_SECONDS))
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


def _failure(error: Exception) -> Failure:
    """A closed channel raises ValueError."""
    if not isinstance(error, grpc.RpcError) or error.code() in (
        *_NO_CONNECTION,
        grpc.StatusCode.CANCELLED,
    ):
        return Unreachable("the connection to the switch has ended")
    causes = [str(error.details())]
    trailers: Any = error.trailing_metadata() or ()
    status = rpc_status.Status.FromString(dict(trailers).get("grpc-status-details-bin", b""))
    for each in (p4r.Error.FromString(detail.value) for detail in status.details):
        if each.canonical_code != rpc_code.OK:
            causes.append(each.message or f"code {each.canonical_code}")
    return Failure(f"P4Runtime: {'; '.join(filter(None, dict.fromkeys(causes)))[:600]}")


class SwitchReader:
    """It only reads, and so takes no part in the election."""

    def __init__(self, endpoint: GrpcEndpoint, build: Build, device_id: int = 1) -> None:
        self.encoder = Encoder(build.p4info)
        self._build = build
        self._device_id = device_id
        self._channel = endpoint.connect()
        self._stub = p4r_grpc.P4RuntimeStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def _config(self) -> p4r.ForwardingPipelineConfig:
        return finsy.P4Schema(self.encoder.info, self._build.binary).get_pipeline_config()

    def runs_the_build(self) -> bool:
        return self._cookie() == self._config().cookie.cookie

    def _cookie(self) -> int | None:
        request = p4r.GetForwardingPipelineConfigRequest(
            device_id=self._device_id,
            response_type=p4r.GetForwardingPipelineConfigRequest.COOKIE_ONLY,
        )
        try:
            config = self._stub.GetForwardingPipelineConfig(request, timeout=CALL_SECONDS).config
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                return None
            raise _failure(error) from None
        except ValueError as error:
            raise _failure(error) from None
        return int(config.cookie.cookie) if config.HasField("cookie") else None

    def _read(self, entities: Sequence[p4r.Entity], seconds: float = 120) -> list[p4r.Entity]:
        request = p4r.ReadRequest(device_id=self._device_id, entities=entities)
        try:
            return [e for part in self._stub.Read(request, timeout=seconds) for e in part.entities]
        except grpc.RpcError as error:
            cause = "it does not answer" if error.code() in _NO_CONNECTION else error.details()
            raise Unreachable(f"cannot read the switch: {cause}") from None
        except ValueError as error:
            raise _failure(error) from None

    def read_entries(self, wants: Callable[[str], bool] = lambda _: True) -> list[p4r.TableEntry]:
        """Not those that the P4 lists. BMv2 fails a whole read that includes some of them."""
        tables = (t for name, t in self.encoder.tables.items() if wants(name))
        ids = (table.preamble.id for table in tables if is_for_controller(table))
        wanted = [p4r.Entity(table_entry=p4r.TableEntry(table_id=number)) for number in ids]
        return [found.table_entry for found in self._read(wanted)]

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


class SwitchClient(SwitchReader):
    """It keeps the election id that it starts with, so once outranked it can never write again."""

    def __init__(
        self,
        endpoint: GrpcEndpoint,
        build: Build,
        device_id: int = 1,
        *,
        afresh: bool = True,
        takes_large_writes: bool = False,
        election_id: int = 0,
        on_packet: Callable[[bytes, list[int]], None] | None = None,
        closes_when_silent: bool = False,
        follows_plan: bool = False,
    ) -> None:
        """Loads the pipeline, with empty tables; unless `afresh`, only if it runs another."""
        self.written = 0  # updates of entries so far
        self._on_packet = on_packet
        self._metadata = (FOLLOWS_PLAN,) if follows_plan else ()
        self._most_updates = _MOST_UPDATES_PER_WRITE if takes_large_writes else UPDATES_PER_WRITE
        # A later controller outranks an earlier one, whose stream may not have closed yet.
        self._election_id = p4r.Uint128(low=election_id or time.time_ns())
        self._rank: int | None = None  # as the switch last told it, while the stream is open
        self._has_heard = threading.Event()
        self._is_closed = threading.Event()
        self._stream_failure: Failure = Unreachable("the switch does not answer")
        self._requests: queue.SimpleQueue[p4r.StreamMessageRequest | None] = queue.SimpleQueue()
        await_server(endpoint)
        super().__init__(endpoint, build, device_id)
        try:
            if closes_when_silent:
                threading.Thread(target=self._close_when_silent, daemon=True).start()
            self._arbitrate()
            if afresh or not self.runs_the_build():
                self._load()
        except BaseException:
            self.close()
            raise

    def _arbitrate(self) -> None:
        claim = p4r.MasterArbitrationUpdate(
            device_id=self._device_id, election_id=self._election_id
        )
        self._requests.put(p4r.StreamMessageRequest(arbitration=claim))
        answers = self._stub.StreamChannel(iter(self._requests.get, None))
        threading.Thread(target=self._listen, args=(answers,), daemon=True).start()
        self._has_heard.wait(CALL_SECONDS)
        if self._rank is None:
            raise self._stream_failure
        if not self.is_primary:
            fix = "stop the other controller and restart the switch, or check this machine's clock"
            raise Failure("the switch has had a controller with a higher election id", fix)

    def _listen(self, answers: Iterator[p4r.StreamMessageResponse]) -> None:
        try:
            for answer in answers:
                if answer.HasField("arbitration"):
                    self._rank = answer.arbitration.status.code
                    self._has_heard.set()
                elif self._on_packet and answer.HasField("packet"):
                    parts = sorted((m.metadata_id, m.value) for m in answer.packet.metadata)
                    self._on_packet(answer.packet.payload, [int.from_bytes(v) for _, v in parts])
        except grpc.RpcError as error:
            self._stream_failure = _failure(error)
        finally:
            self._rank = None
            self._has_heard.set()

    def _load(self) -> None:
        request = p4r.SetForwardingPipelineConfigRequest(
            device_id=self._device_id,
            election_id=self._election_id,
            action=p4r.SetForwardingPipelineConfigRequest.VERIFY_AND_COMMIT,
            config=self._config(),
        )
        try:
            self._stub.SetForwardingPipelineConfig(request, timeout=CALL_SECONDS)
        except (grpc.RpcError, ValueError) as error:
            raise _failure(error) from None

    def _close_when_silent(self) -> None:
        """So that no write waits long for one that is cut off. Switches refuse gRPC's pings."""
        while not self._is_closed.wait(_WATCH_SECONDS):
            due = time.monotonic() + CONNECT_SECONDS
            try:
                self._stub.Capabilities(p4r.CapabilitiesRequest(), timeout=CONNECT_SECONDS)
            except (grpc.RpcError, ValueError) as error:
                were_we_frozen = time.monotonic() > due + _WATCH_SECONDS
                if isinstance(_failure(error), Unreachable) and not were_we_frozen:
                    self.close()

    def close(self) -> None:
        self._is_closed.set()
        self._requests.put(None)
        super().close()

    def send_packet(self, frame: bytes, *metadata: int) -> None:
        """The metadata is in the order of the P4 header, as it is for `on_packet`."""
        request = p4r.StreamMessageRequest()
        request.packet.payload = frame
        for number, value in enumerate(metadata, start=1):
            request.packet.metadata.add(metadata_id=number, value=wire.shortest_bytes(value))
        self._requests.put(request)

    @property
    def is_primary(self) -> bool:
        return self._rank == rpc_code.OK

    @property
    def is_outranked(self) -> bool:
        """By one that is still there."""
        return self._rank == rpc_code.ALREADY_EXISTS

    def insert(self, entries: Iterable[Entry]) -> None:
        encoded = self.encoder.encode_all(entries)
        self.write(map(partial(self.encoder.serialized_update, p4r.Update.INSERT), encoded))

    def write(self, updates: Iterable[p4r.Update | bytes]) -> None:
        """Bytes are a serialized update of an entry.

        Each batch is made while the switch works on the one before.
        """
        fields, sent = map(self._as_field, updates), 0
        batch = list(itertools.islice(fields, UPDATES_PER_WRITE))
        head = p4r.WriteRequest(device_id=self._device_id, election_id=self._election_id)
        while batch:
            answer = self._send(b"".join([head.SerializeToString(), *batch]))
            sent += len(batch)
            size = max(UPDATES_PER_WRITE, min(sent // 2, self._most_updates))
            try:
                batch = list(itertools.islice(fields, size))
            finally:
                if error := answer.exception():
                    raise _failure(error)

    def _as_field(self, update: p4r.Update | bytes) -> bytes:
        self.written += isinstance(update, bytes) or update.entity.HasField("table_entry")
        text = update if isinstance(update, bytes) else update.SerializeToString()
        return wire.nested(_UPDATES, text)

    def _send(self, request: bytes) -> grpc.Future[bytes]:
        try:
            stub: grpc.UnaryUnaryMultiCallable[bytes, bytes]
            stub = self._channel.unary_unary("/p4.v1.P4Runtime/Write")
            return stub.future(request, timeout=CALL_SECONDS, metadata=self._metadata)
        except ValueError as error:
            raise _failure(error) from None

    def read_generation(self) -> int:
        wanted = self._generation_update(0).entity
        wanted.table_entry.ClearField("action")
        (found,) = self._read([wanted], CONNECT_SECONDS)
        return sum(int.from_bytes(p.value) for p in found.table_entry.action.action.params)

    def set_generation(self, generation: int) -> None:
        self.write([self._generation_update(generation)])

    def _generation_update(self, generation: int) -> p4r.Update:
        entry = Entry("generations", (), "set_generation", {"generation": generation})
        update = self.encoder.update(p4r.Update.MODIFY, self.encoder.encode(entry))
        update.entity.table_entry.is_default_action = True
        return update

    def clear_counter(self, name: str, indexes: Sequence[int]) -> None:
        cells = self._cells(name, indexes)
        for cell in cells:
            cell.counter_entry.data.SetInParent()
        self.write(p4r.Update(type=p4r.Update.MODIFY, entity=cell) for cell in cells)
