"""`p4chain selftest`: its report, and how it is interrupted."""

from __future__ import annotations

import json
import signal
import time
from collections.abc import Sequence

from p4chain.base.errors import Failure
from p4chain.base.output import counted, say
from p4chain.cli.facts import say_facts
from p4chain.ports.device_names import is_pci

_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def _sleep(seconds: float) -> None:
    time.sleep(seconds)
    if signal.sigpending() & _SIGNALS:
        raise KeyboardInterrupt


def selftest(
    devices: Sequence[str],
    driver: str,
    cores: int | None,
    mtu: int | None,
    seconds: float,
    min_rate: str | None,
    *,
    as_json: bool,
) -> int:
    """Gives the exit status."""
    # Threads and programs inherit this, so that no signal cuts a change or its undoing short.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    from p4chain.functions.rates import parse_rate
    from p4chain.processes.switch_process import require_data_plane

    least = parse_rate(min_rate) if min_rate else None
    cores = cores or (2 if any(map(is_pci, devices)) else 1)
    require_data_plane()
    from p4chain_agent.selftest.schedule import Selftest, Settings, versions

    results = []
    try:
        with Selftest(devices, Settings(driver, cores, mtu, seconds, least), _sleep) as test:
            ports = test.describe_ports()
            if not as_json:
                say(", ".join(f"{name} {own}" for name, own in versions().items()))
                for name, port in ports.items():
                    say(f"\nPort {name}")
                    say_facts({key: own for key, own in port.items() if own})
                say()
            for result in test.run():
                results.append(result)
                if not as_json:  # at once, since a driver may crash at the next check
                    say("{result:8}{name:14}{direction}  {detail}".format_map(result).rstrip())
    except KeyboardInterrupt:
        raise Failure("interrupted; the ports are as they were") from None
    failed = sum(result["result"] == "failed" for result in results)
    if as_json:
        report = {"ok": not failed, "versions": versions(), "ports": ports, "checks": results}
        print(json.dumps(report, indent=2))
    else:
        say(f"\n{counted(failed, 'check')} failed" if failed else "\nNo check failed")
    return 1 if failed else 0
