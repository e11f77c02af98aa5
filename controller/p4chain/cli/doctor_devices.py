"""`p4chain doctor --device`: what NICs offer, what p4chain would use, and what to set."""

from __future__ import annotations

import json
from collections.abc import Sequence

from p4chain.base.output import say
from p4chain.cli import doctor, doctor_dpdk, doctor_interfaces
from p4chain.cli.facts import say_facts
from p4chain.host.devices import check_device
from p4chain.host.links import Links


def examine_devices(names: Sequence[str], cores: int, *, as_json: bool) -> int:
    """As the ports of one chain file. Gives the exit status."""
    links = Links.read()
    for name in names:
        check_device(name, links)
    found = doctor_interfaces.examine([name for name in names if name in links], links, cores)
    devices = {
        name: found.get(name) or doctor_dpdk.examine(name, links, cores)
        for name in dict.fromkeys(names)
    }
    findings = [(name, own) for name, device in devices.items() for own in device.findings]
    is_usable = all(own.ok for _, own in findings if own.required)
    if as_json:
        facts = [{"name": n, "offers": own.offers, "uses": own.uses} for n, own in devices.items()]
        checks = [own.as_json() | {"device": name} for name, own in findings]
        print(json.dumps({"ok": is_usable, "devices": facts, "checks": checks}, indent=2))
    for number, (name, device) in enumerate(() if as_json else devices.items()):
        say("\n" * bool(number) + f"{name} offers")
        say_facts(device.offers)
        say("p4chain would use")
        say_facts(device.uses)
        doctor.report(device.findings)
    return 0 if is_usable else 1
