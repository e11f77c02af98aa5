"""Which P4Runtime client may write: the one with the highest election id ever seen."""

from __future__ import annotations

import queue

from finsy.proto import p4r, rpc_code
from grpc import StatusCode

from p4chain_p4runtime.refusal import Refusal, invalid

MAX_CLIENTS = 16

# What a client's stream is still to send. A refusal, or None, ends it.
Outbox = queue.SimpleQueue[p4r.StreamMessageResponse | Refusal | None]


def _number(election_id: p4r.Uint128) -> int:
    return election_id.high << 64 | election_id.low


class Arbitration:
    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._clients: dict[Outbox, int | None] = {}
        self._highest: int | None = None

    def check_device(self, device_id: int, role: str = "") -> None:
        if device_id != self._device_id:
            raise Refusal(StatusCode.NOT_FOUND, f"this switch is device {self._device_id}")
        if role:
            raise Refusal(StatusCode.UNIMPLEMENTED, "this switch has only the default role")

    def check_primary(
        self, request: p4r.WriteRequest | p4r.SetForwardingPipelineConfigRequest
    ) -> None:
        self.check_device(request.device_id, request.role)
        if not self._has_primary or _number(request.election_id) != self._highest:
            raise Refusal(StatusCode.PERMISSION_DENIED, "only the primary client may write")

    @property
    def primary(self) -> Outbox | None:
        return next(filter(self._is_primary, list(self._clients)), None)

    @property
    def _has_primary(self) -> bool:
        return self._highest is not None and self._highest in self._clients.values()

    def update(self, client: Outbox, update: p4r.MasterArbitrationUpdate) -> None:
        self.check_device(update.device_id, update.role.name)
        offered = _number(update.election_id) if update.HasField("election_id") else None
        if offered is not None and any(
            n == offered for c, n in self._clients.items() if c is not client
        ):
            raise invalid("Election id is already used")
        if client not in self._clients and len(self._clients) == MAX_CLIENTS:
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, f"there are {MAX_CLIENTS} clients already")
        was_primary = self._is_primary(client)
        self._clients[client] = offered
        if offered is not None:
            self._highest = max(offered, self._highest or 0)
        for listener in self._clients if was_primary or self._is_primary(client) else [client]:
            self._tell(listener)

    def leave(self, client: Outbox) -> None:
        was_primary = self._is_primary(client)
        self._clients.pop(client, None)
        for listener in self._clients if was_primary else ():
            self._tell(listener)

    def _is_primary(self, client: Outbox) -> bool:
        return self._highest is not None and self._clients.get(client) == self._highest

    def _tell(self, client: Outbox) -> None:
        update = p4r.MasterArbitrationUpdate(device_id=self._device_id)
        if self._highest is not None:
            update.election_id.high, update.election_id.low = divmod(self._highest, 1 << 64)
        backup = rpc_code.ALREADY_EXISTS if self._has_primary else rpc_code.NOT_FOUND
        update.status.code = rpc_code.OK if self._is_primary(client) else backup
        client.put(p4r.StreamMessageResponse(arbitration=update))
