"""The counters in Prometheus's form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from p4chain.base.output import dropped_lines
from p4chain.functions import runtime
from p4chain.functions.base import Json
from p4chain.functions.status import status_parts
from p4chain.service import views
from p4chain.service.controller import Controller

MAX_RULES = 1000
Samples = Iterable[tuple[Sequence[object], float]]


def _family(name: str, text: str, labels: Sequence[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family, sums = kind(f"p4chain_{name}", text, labels=labels), Counter[tuple[str, ...]]()
    for values, sample in samples:
        sums[tuple(map(str, values))] += sample  # type: ignore[assignment]
    for texts, total in sums.items():
        family.add_metric(texts, total)
    return family


def _single(name: str, text: str, value: float) -> Metric:
    return _family(name, text, (), [((), value)])


def _by(records: Iterable[Json], labels: Sequence[str], key: str) -> tuple[Sequence[str], Samples]:
    return labels, (([record[label] for label in labels], record[key]) for record in records)


def _of_function(metric: runtime.Metric) -> Metric:
    return _family(metric.name, metric.help, *_by(metric.records, metric.labels, metric.value))


class _Families(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def of_status(status: Json, traffic_age: float) -> bytes:
    age = _single("counters_age_seconds", "Since the data plane's counters were read", traffic_age)
    return generate_latest(_Families([*_status(status), age]))


def of_traffic(controller: Controller) -> bytes:
    """It asks the data plane."""
    moved = controller.reconciler.migrator.moved
    families = [_single("moved_buckets_total", "Buckets that have changed cores", moved)]
    families += _traffic(views.counters(controller, top=MAX_RULES))
    families += (_of_function(m) for own in controller.runtimes for m in own.metrics())
    return generate_latest(_Families(families))


def _status(status: Json) -> Iterator[Metric]:
    yield _single("ready", "Whether the switch and all workers run the plan", status["ready"])
    yield _single("log_dropped_lines_total", "Lines that the log did not take", dropped_lines())
    yield _single("leader", "Whether this controller leads", status["leads"])
    yield _single("revision", "The configuration in force", status["revision"])
    yield _family(
        "worker_up",
        "Whether it is connected",
        *_by(status["workers"], ("name", "switch_port"), "connected"),
    )
    links = [link | {"port": link["name"], "up": link["state"] == "up"} for link in status["links"]]
    yield _family("port_up", "Whether it has a link", *_by(links, ("port",), "up"))
    yield _family("port_mtu_bytes", "The MTU in use", *_by(links, ("port",), "mtu"))
    for part in status_parts():
        yield from map(_of_function, part.model_validate(status).metrics())
    tables = [
        {"table": n} | t for switch in status["switches"][:1] for n, t in switch["tables"].items()
    ]
    yield _family("table_entries", "Entries in use", *_by(tables, ("table",), "used"))
    yield _family("table_capacity", "Entries that fit", *_by(tables, ("table",), "size"))
    for name, text, key in (
        ("worker_buckets", "Buckets that it has", "buckets"),
        ("worker_replicas", "Copies that it keeps of other workers' sessions", "replicas"),
    ):
        yield _family(name, text, *_by(status["workers"], ("name", "switch_port"), key))
    groups = [group | {"chain": group["chain"] or ""} for group in status["scale"]]
    yield _family("active_cores", "Cores that have buckets", *_by(groups, ("chain",), "cores"))


def _traffic(counters: Json) -> Iterator[Metric]:
    yield _single("received_packets_total", "Packets that came in", counters["in"])
    yield _single("core_bound_packets_total", "Packets that needed a core", counters["to_cores"])
    yield _single("guarded_packets_total", "Packets that XDP dropped", counters["guarded"])
    yield _single("sessions", "Open sessions", counters["sessions"])
    yield _single("cached_sessions", "Sessions that have flow entries", counters["cached_sessions"])
    cached = (([place], count) for place, count in counters["cached"].items())
    yield _family("cached_packets_total", "Packets that flow entries finished", ("place",), cached)
    for name, label, key in (("sent", "port", "out"), ("dropped", "reason", "dropped")):
        samples = (([which], count) for which, count in counters[key].items())
        yield _family(f"{name}_packets_total", f"Packets {name}, by {label}", (label,), samples)
    errors = (([kind], count) for kind, count in counters["device_errors"].items())
    yield _family("device_errors_total", "Losses that the drivers count", ("kind",), errors)
    chains = ({"chain": chain["name"]} | chain for chain in counters["chains"])
    yield _family(
        "chain_packets_total", "Packets that entered it", *_by(chains, ("chain",), "packets")
    )
    for unit in ("packets", "bytes"):
        rules = _by(counters["rules"], ("chain", "function", "rule"), unit)
        yield _family(f"rule_{unit}_total", f"Of the {MAX_RULES} busiest rules", *rules)
    for name, text, key in (
        ("core_busy_seconds_total", "Time spent on packets", "busy_seconds"),
        ("core_sessions", "Open sessions", "sessions"),
    ):
        yield _family(name, text, *_by(counters["cores"], ("worker", "switch_port", "core"), key))
