"""The kernel's interfaces at one moment, and how they are stacked."""

from __future__ import annotations

from typing import Any

from p4chain.base.addresses import Address, Network
from p4chain.host import kernel

Json = dict[str, Any]

# These share their parent's network.
_SIBLING_KINDS = {"macvlan", "macvtap", "ipvlan", "ipvtap"}


def kind_of(link: Json) -> str:
    """Empty for a NIC."""
    return str(link.get("linkinfo", {}).get("info_kind", ""))


def addresses_of(link: Json) -> dict[Network, Json]:
    return {
        Network(Address.parse(own["local"]), own["prefixlen"]): own
        for own in link.get("addr_info", ())
    }


def is_addressed(link: Json) -> bool:
    return any(own["scope"] == "global" for own in link.get("addr_info", ()))


class Links(dict[str, Json]):
    """By name, as iproute2 describes them."""

    @classmethod
    def read(cls) -> Links:
        return cls((own["ifname"], own) for own in kernel.query("ip", "-details", "address"))

    def _children(self, name: str) -> list[Json]:
        return [link for link in self.values() if link.get("link") == name]

    def _vlan_device(self, name: str, vlan: int) -> str:
        vlans = (link for link in self._children(name) if kind_of(link) == "vlan")
        return next((v["ifname"] for v in vlans if v["linkinfo"]["info_data"]["id"] == vlan), "")

    def members(self, name: str) -> list[Json]:
        """Those of a bond or a bridge."""
        return [link for link in self.values() if link.get("master") == name]

    def beneath(self, name: str) -> list[Json]:
        """All that receive for it, down to the NICs."""
        link = self.get(name, {})
        lower = self.members(name)
        if kind_of(link) in {"vlan", *_SIBLING_KINDS} and link.get("link") in self:
            lower.append(self[link["link"]])
        return [*lower, *(deeper for own in lower for deeper in self.beneath(own["ifname"]))]

    def _bonds(self, name: str) -> list[Json]:
        return [own for own in (self.get(name, {}), *self.beneath(name)) if kind_of(own) == "bond"]

    def active_members(self, name: str) -> list[str]:
        """Of the bonds that it is or lies on. A failover changes them."""
        return [bond["linkinfo"]["info_data"].get("active_slave", "") for bond in self._bonds(name)]

    def alb_addresses(self, name: str) -> list[str]:
        """A balance-alb bond gives some neighbours a member's MAC address in place of its own."""
        return [
            member["address"]
            for bond in self._bonds(name)
            if bond["linkinfo"]["info_data"]["mode"] == "balance-alb"
            for member in self.members(bond["ifname"])
            if member["address"] != bond["address"]
        ]

    def routing_interface(self, device: str, vlan: int | None) -> Json | None:
        """The one on which the kernel speaks IP for such a port, if it has one."""
        link = self.get(self._vlan_device(device, vlan) if vlan else device)
        master = self.get(link.get("master", "")) if link else None
        return master if master and kind_of(master) == "bridge" else link

    def names_for(self, device: str, vlan: int | None, *, is_wire: bool) -> set[str]:
        """All under which the kernel could forward such a port's packets."""
        names, waiting = set[str](), [device]
        if vlan:
            waiting.append(self._vlan_device(device, vlan) or f"{device}.{vlan}"[:15])
        kinds = _SIBLING_KINDS | {"vlan"} if is_wire else _SIBLING_KINDS
        while waiting:
            if (name := waiting.pop()) not in names:
                names.add(name)
                waiting += [c["ifname"] for c in self._children(name) if kind_of(c) in kinds]
                waiting += [master] if (master := self.get(name, {}).get("master")) else []
        return names
