"""`ipsec`: an ESP tunnel with static keys."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from p4chain.base.addresses import Address
from p4chain.base.errors import InputError, quoted, suggest
from p4chain.base.options import AddressText, NetworkText, OneOrMore
from p4chain.functions.base import (
    Case,
    Function,
    Place,
    PlacedOptions,
    read_beside,
    read_expression,
)
from p4chain.functions.ipsec.keys import parse_keys, without_keys
from p4chain.functions.ipsec.settings_pb2 import Settings
from p4chain.functions.ipsec.tunnel import EspTunnel
from p4chain.functions.kinds import PortTransform, of_kind
from p4chain.match.parser import Expression
from p4chain.match.tree import all_of, any_of, equals, within

MAX_TUNNELS = 8
MAX_SELECTORS = 256


class IpsecOptions(PlacedOptions):
    peer: AddressText
    remote: OneOrMore[NetworkText]
    file: str
    local: AddressText | None = None
    port: str = ""
    replay_window: bool = True


class Ipsec(PortTransform):
    kind = "ipsec"
    without_secrets = staticmethod(without_keys)

    tunnel: EspTunnel

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = IpsecOptions.read(place.node)
        port = self._port(options)
        text = read_beside(place.files.read, options.file, place.where("file"))
        outgoing, incoming = parse_keys(text, str(place.files.folder / options.file))
        self.tunnel = tunnel = EspTunnel(
            port,
            self._local(options, port),
            options.peer,
            self._outbound(options, port),
            outgoing,
            tuple(incoming),
            options.replay_window,
        )
        if next(itertools.islice(tunnel.selectors, MAX_SELECTORS, None), None):
            cause = f"the tunnel is for more than {MAX_SELECTORS} pairs of networks"
            raise InputError(cause, "use wider networks", place.where("remote"))
        leaving = Expression.of(all_of(equals("to", port), tunnel.outbound.tree))
        coming = Expression.of(all_of(equals("port", port), tunnel.inbound.tree))
        cases = [
            Case(leaving, f"encrypt for {options.peer}", self.where, needs_core=True),
            Case(coming, f"decrypted from {options.peer}", self.where),
        ]
        self.classify_by(options.model_copy(update={"match": ""}), cases)

    def _port(self, options: IpsecOptions) -> int:
        place, ids = self.place, self.place.topology.ids
        if options.port:
            if options.port.lower() not in ids:
                cause = f"there is no port {quoted(options.port)}"
                raise InputError(cause, suggest(options.port, ids), place.where("port"))
            return ids[options.port.lower()]
        ways = {place.exit_towards(ingress, options.peer) for ingress in place.exits}
        if len(ways) != 1 or not ways <= set(ids.values()):
            fix = "add a route to it" if place.by_route else "name it as 'port'"
            raise InputError(
                "it is not clear which port leads to the peer", fix, place.where("peer")
            )
        return ways.pop()

    def _local(self, options: IpsecOptions, port: int) -> Address:
        own = (network.address for network in self.place.topology.ports[port].options.address)
        local = options.local or next((a for a in own if a.family == options.peer.family), None)
        if local is None or local.family != options.peer.family or local == options.peer:
            cause = "this end of the tunnel needs an address of its own, of the peer's family"
            raise InputError(cause, "give it as 'local'", self.place.where("local"))
        return local

    def _outbound(self, options: IpsecOptions, port: int) -> Expression:
        place = self.place
        if not 0 < len(options.remote) <= MAX_SELECTORS:
            cause = f"'remote' takes 1 to {MAX_SELECTORS} networks"
            raise InputError(cause, "list those behind the peer", place.where("remote"))
        for position, network in enumerate(options.remote if place.by_route else ()):
            last = network.address._replace(value=network.span[1])
            if port not in map(place.topology.port_towards, (network.prefix.address, last)):
                name = place.topology.name_of(port)
                cause = f"no route leads {network.prefix} to {name}, where the tunnel is"
                raise InputError(
                    cause, f"add it to {name}'s routes", place.where("remote", position)
                )
        match = read_expression(options.match, place.where("match"), place.topology, place.warnings)
        remote = any_of(*(within("dst", network) for network in options.remote))
        outbound = Expression.of(all_of(match.tree, remote))
        if not outbound.boxes or any(
            box.keys() - {"family", "src", "dst"} for box in outbound.boxes
        ):
            cause = "a tunnel's match can test only addresses, and must leave some of 'remote'"
            raise InputError(cause, "write it like 'src net 10.1.0.0/16'", place.where("match"))
        return outbound

    def worker_options(self) -> Settings:
        return Settings(
            sequences=[
                Settings.Sequence(
                    name=name, identity=own.identity, is_outbound=own is self.tunnel.outgoing
                )
                for name, own in self.tunnel.associations.items()
            ]
        )

    @classmethod
    def check_chains(cls, chains: Sequence[Sequence[Function]]) -> None:
        keys: set[bytes] = set()
        names: set[tuple[Address, Address, int]] = set()
        for functions in chains:
            for earlier, later in itertools.pairwise(functions):
                if isinstance(earlier, Ipsec) and not isinstance(later, Ipsec):
                    cause = "packets are encrypted as they leave, so nothing can follow ipsec"
                    raise InputError(cause, f"move {later.name} before it", later.where)
        placed = [(f.tunnel, f.place) for functions in chains for f in of_kind(Ipsec, functions)]
        for number, (tunnel, place) in enumerate(placed):
            if number == MAX_TUNNELS:
                raise InputError(f"more than {MAX_TUNNELS} tunnels", "remove some", place.where())
            own_keys = {each.cipher_key for each in (tunnel.outgoing, *tunnel.incoming)}
            own_names = {(tunnel.peer, tunnel.local, each.spi) for each in tunnel.incoming}
            if keys & own_keys or names & own_names:
                fix = "write each tunnel once, since it holds for all chains, and give it its own"
                raise InputError(
                    "an earlier tunnel has the same key or SPI", fix, place.where("file")
                )
            keys, names = keys | own_keys, names | own_names
