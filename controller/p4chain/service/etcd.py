"""A client for the JSON gateway of etcd 3.4 and later."""

from __future__ import annotations

import base64
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

import httpx

from p4chain.base.endpoints import Tls, is_loopback
from p4chain.base.errors import Failure, InputError, Unreachable, quoted, suggest
from p4chain.functions.base import Json

_FORM = "write etcd://HOST:PORT[,HOST:PORT...][/PREFIX]"
_PORT = 2379
_LEASE_SECONDS, _LONGEST_LEASE_SECONDS = 2, 60  # etcd grants no less by default
_SECONDS = 3


class EtcdAddress(NamedTuple):
    members: tuple[httpx.URL, ...]
    prefix: str
    tls: ssl.SSLContext | None
    lease_seconds: int

    @classmethod
    def parse(cls, url: str) -> EtcdAddress:
        scheme, _, rest = url.strip().partition("://")
        place, _, query = rest.partition("?")
        hosts, _, prefix = place.partition("/")
        if scheme.lower() != "etcd" or not hosts:
            raise InputError(f"{quoted(url)} is not a store", _FORM)
        if "@" in hosts:
            raise InputError(
                "etcd's passwords are not supported", "add ?ca=, certificate= and key="
            )
        options, known = dict(parse_qsl(query, True)), ("ca", "certificate", "key", "lease")
        for name in (name for name in options if name not in known):
            raise InputError(f"a store has no option {quoted(name)}", suggest(name, known))
        lease = options.get("lease", str(_LEASE_SECONDS)).removesuffix("s")
        if lease not in map(str, range(_LEASE_SECONDS, _LONGEST_LEASE_SECONDS + 1)):
            fix = f"write {_LEASE_SECONDS} to {_LONGEST_LEASE_SECONDS}"
            raise InputError(f"{quoted(lease)} is not a lease in seconds", fix)
        tls = _context(*(Path(file) if (file := options.get(part)) else None for part in known[:3]))
        members = tuple(_member(host, "https" if tls else "http") for host in hosts.split(","))
        return cls(members, f"/{unquote(prefix).strip('/') or 'p4chain'}/", tls, int(lease))

    @property
    def is_exposed(self) -> bool:
        return not self.tls and not all(is_loopback(member.host) for member in self.members)

    def __str__(self) -> str:
        hosts = ",".join(member.netloc.decode() for member in self.members)
        return f"etcd://{hosts}{self.prefix[:-1]}"


def _member(host: str, scheme: str) -> httpx.URL:
    try:
        url = httpx.URL(f"{scheme}://{host.strip()}")
        has_port = host.rpartition("]")[2].count(":") == 1
        if url.host and 0 < (url.port or 1) < 1 << 16:
            return url if has_port else url.copy_with(port=_PORT)
    except httpx.InvalidURL:
        pass
    raise InputError(f"{quoted(host)} is not an address", _FORM)


def _context(ca: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if Tls.read(ca, certificate, key) is None:
        return None
    context = ssl.create_default_context(cafile=ca)
    if certificate:
        context.load_cert_chain(certificate, key)
    return context


class Entry(NamedTuple):
    key: str  # without the prefix
    value: bytes
    lease: str
    created: str  # etcd's revision


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Etcd:
    """Keys lie under the address's prefix. One that ends in a slash stands for all below it."""

    def __init__(self, address: EtcdAddress) -> None:
        self.address = address
        self._client = httpx.Client(verify=address.tls or False, trust_env=False)
        self._turn = 0  # the member that answered last

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, request: Json, seconds: float = _SECONDS) -> Any:
        """Tries each member, so a request must do no harm if it is carried out twice."""
        members, cause = self.address.members, ""
        for turn in ((self._turn + n) % len(members) for n in range(len(members))):
            try:
                answer = self._client.post(
                    members[turn].join(f"/v3/{method}"), json=request, timeout=seconds
                )
                if answer.is_success:
                    self._turn = turn
                    return answer.json()
                cause = f"{answer.status_code} {answer.text[:200].strip()}"
            except (httpx.HTTPError, OSError, ValueError, RuntimeError) as error:
                cause = str(error) or type(error).__name__
        raise Unreachable(
            f"{self.address} has failed: {cause}", "check that etcd runs, and its TLS"
        )

    def span(self, key: str) -> dict[str, str]:
        start = (self.address.prefix + key).encode()
        end = {"range_end": _encoded(start[:-1] + b"0")} if start.endswith(b"/") else {}
        return {"key": _encoded(start)} | end

    def entries(self, answer: Mapping[str, Any]) -> list[Entry]:
        return [
            Entry(
                base64.b64decode(item["key"]).decode(errors="replace")[len(self.address.prefix) :],
                base64.b64decode(item.get("value", "")),
                item.get("lease", ""),
                item["create_revision"],
            )
            for item in answer.get("kvs", ())
        ]

    def get(self, key: str, *, keys_only: bool = False) -> list[Entry]:
        return self.entries(self.call("kv/range", self.span(key) | {"keys_only": keys_only}))

    def put(self, key: str, value: bytes, lease: str = "0") -> Json:
        """A step for `if_created`."""
        return {"request_put": self.span(key) | {"value": _encoded(value), "lease": lease}}

    def delete(self, key: str) -> Json:
        return {"request_delete_range": self.span(key)}

    def if_created(self, key: str, revision: str, steps: Sequence[Json]) -> bool:
        """All steps or none, if the key was made at that revision. 0 means that there is none."""
        test = self.span(key) | {"target": "CREATE", "result": "EQUAL", "create_revision": revision}
        answer = self.call("kv/txn", {"compare": [test], "success": steps})
        if "header" not in answer:
            raise Failure(f"what answers at {self.address} is not etcd", "check --store")
        return bool(answer.get("succeeded"))
