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
