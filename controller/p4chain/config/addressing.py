"""How a target file or a topology file names a gRPC server and its TLS files."""

from __future__ import annotations

from pathlib import Path

from p4chain.base.document import Node
from p4chain.base.endpoints import GrpcEndpoint, Tls
from p4chain.base.errors import InputError, quoted
from p4chain.base.options import Options


class TlsOptions(Options):
    ca: str
    certificate: str = ""
    key: str = ""
    name: str = ""


def file_beside(name: str, node: Node, folder: Path) -> Path:
    if not (folder / name).is_file():
        fix = "check the path; it is relative to this file"
        raise InputError(f"there is no file {quoted(name)}", fix, node.where)
    return folder / name


def read_tls(given: TlsOptions | None, node: Node, folder: Path) -> Tls | None:
    """`node` has the key `tls`."""
    if given is None:
        return None
    files = [
        file_beside(name, node.at("tls", part), folder) if (name := getattr(given, part)) else None
        for part in ("ca", "certificate", "key")
    ]
    try:
        return Tls.read(*files, name=given.name)
    except InputError as error:
        raise error.at(node.at("tls").where) from None


def read_endpoint(address: str, tls: Tls | None, node: Node) -> GrpcEndpoint:
    try:
        return GrpcEndpoint.parse(address, tls)
    except InputError as error:
        raise error.at(node.where) from None
