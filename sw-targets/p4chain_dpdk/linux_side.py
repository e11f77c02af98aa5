"""What a live data plane keeps in the kernel: its hold on interfaces, the guard, the stand-ins."""

from __future__ import annotations

import contextlib
import functools
import json
import select
import threading
from collections.abc import Sequence
from typing import Any

from p4chain.addresses import Address
from p4chain.errors import Failure
from p4chain.runtime import kernel, netlink
from p4chain_dpdk._native import DataPlane
from p4chain_xdp.guard import Guard

Json = dict[str, Any]

_BLOCKS_SECONDS = 0.2


class LinuxSide:
    """Its calls come one at a time, under `lock`."""

    def __init__(self, data_plane: DataPlane, lock: threading.Lock) -> None:
        self.guard: Guard | None = None
        self._data_plane, self._lock = data_plane, lock
        self._taken = contextlib.ExitStack()
        self._told_turns = ""  # of the block lists
        self._taps: dict[int, kernel.Tap] = {}

    def release(self) -> None:
        """Once the data plane has stopped."""
        for tap in self._taps.values():
            tap.withdraw()
        self.guard, self._taps, self._told_turns = None, {}, ""
        self._taken.close()

    def take(self, devices: Sequence[Json], least_mtu: int, guard_plan: Json | None) -> Json:
        """Gives what the data plane must know to open the devices."""
        self.guard = guard = Guard(guard_plan, self._taken) if guard_plan else None
        for device in (
            device for device in devices if not (device["is_dpdk"] or "is_inner" in device)
        ):
            name = device["name"]
            takes_xdp = functools.partial(guard.take, device) if guard else bool
            self._taken.enter_context(kernel.taken_over(name, least_mtu, takes_xdp))
        if guard is None or guard.presence < 0:
            return {"devices": devices}
        threading.Thread(target=self._tend, args=(guard,), daemon=True).start()
        described = [device | guard.description_of(device["name"]) for device in devices]
        return {"devices": described, "presence": guard.presence}

    def _tend(self, guard: Guard) -> None:
        with netlink.subscribe(netlink.ROUTING, netlink.ADDRESS_GROUPS) as changes:
            is_stale = True
            while True:
                with self._lock, contextlib.suppress(Failure, OSError, RuntimeError):
                    if self.guard is not guard:
                        return
                    if is_stale:
                        guard.follow_addresses()
                    self.tell_blocks()
                select.select([changes], [], [], _BLOCKS_SECONDS if guard.wants_blocks else 1)
                is_stale = bool(netlink.drain(changes))

    def tell_blocks(self) -> None:
        if not (self.guard and self.guard.wants_blocks):
            return
        if (turns := self._data_plane.consult(-1, "{}")) != self._told_turns:
            self._told_turns = turns
            answers = json.loads(self._data_plane.consult(-1, json.dumps({"blocks": True})))
            self.guard.block(
                (function, Address(family, high << 64 | low), until / 1e9)
                for function, answer in answers
                for family, high, low, until, _ in answer["blocks"]
            )

    def stand_in(self, stand_ins: Sequence[kernel.StandIn]) -> list[str]:
        """Makes these the only ones. Gives warnings."""
        wanted = {each.port: each for each in stand_ins}
        for port in self._taps.keys() - wanted.keys():
            self._remove_tap(port)
        warnings = []
        for stand_in in (each for each in stand_ins if each.port not in self._taps):
            try:
                self._add_tap(stand_in)
            except (Failure, OSError) as error:
                warnings.append(f"the kernel will not get port {stand_in.name}'s packets: {error}")
        return warnings

    def commit(self, stand_ins: Sequence[kernel.StandIn]) -> None:
        if self.guard:
            self.guard.commit()
            self._told_turns = ""
        for stand_in in (each for each in stand_ins if each.port in self._taps):
            if self._taps[stand_in.port].is_native == self._is_native(stand_in.port):
                self._taps[stand_in.port].address_as(stand_in)
            else:
                self._remove_tap(stand_in.port)
                self._add_tap(stand_in)

    def _is_native(self, port: int) -> bool:
        return bool(self.guard and self.guard.is_native(port))

    def _add_tap(self, stand_in: kernel.StandIn) -> None:
        screen = None
        if self.guard and self._is_native(stand_in.port):
            screen = functools.partial(self.guard.screen, interface=stand_in.interface)
        tap = kernel.Tap(stand_in, *self._data_plane.links()[stand_in.port], screen)
        self._data_plane.attach_kernel(stand_in.port, tap.descriptor)
        self._taps[stand_in.port] = tap

    def _remove_tap(self, port: int) -> None:
        self._taps.pop(port).withdraw()
        self._data_plane.attach_kernel(port, -1)
