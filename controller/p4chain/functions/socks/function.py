"""`socks`: a SOCKS proxy whose connections pass the chain as its clients' own would."""

from __future__ import annotations

import re
from collections.abc import Sequence

from p4chain.base.errors import InputError, Location, Notice
from p4chain.base.options import OneOrMore, ServiceText
from p4chain.functions.base import Function, FunctionOptions, Place, read_beside
from p4chain.functions.firewall.function import Firewall
from p4chain.functions.kinds import of_kind
from p4chain.functions.socks.settings_pb2 import Settings
from p4chain.functions.streaming import Proxy

MAX_USERS = 10_000
_USER = re.compile(r"user\s+(\S+)\s+password\s+(\S+)(?:\s+#.*)?", re.IGNORECASE)
_PASSWORD = re.compile(r"(?im)^((?:[^\S\n]|#)*+user[^\S\n]+\S+[^\S\n]+password[^\S\n]+).*")
_FORM = "write 'user NAME password PASSWORD', each of up to 255 bytes and without spaces"


class SocksOptions(FunctionOptions):
    service: OneOrMore[ServiceText]
    file: str = ""


class Socks(Proxy):
    kind = "socks"
    dials = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        options = SocksOptions.read(place.node)
        if not place.routed:
            raise InputError("socks needs ports that route", "give them addresses", self.where)
        self._users: dict[str, str] = {}
        if options.file:
            text = read_beside(place.files.read, options.file, place.where("file"))
            self._users = parse_users(text, str(place.files.folder / options.file))
        self.listen(options, "SOCKS", options.service)

    @classmethod
    def check_chains(cls, chains: Sequence[Sequence[Function]]) -> None:
        text = "with no firewall in its chain, socks connects to any destination"
        for functions in chains:
            for socks in () if of_kind(Firewall, functions) else of_kind(Socks, functions):
                socks.place.warnings.append(Notice(socks.where, text))

    @staticmethod
    def without_secrets(text: str) -> str:
        return _PASSWORD.sub(r"\1(hidden)", text)

    def worker_options(self) -> Settings:
        return Settings(stream=self.stream_options(), passwords=self._users)


def parse_users(text: str, file: str) -> dict[str, str]:
    """No message quotes any of it."""
    users: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        found, where = _USER.fullmatch(line), Location(file, number)
        if not found or any(len(word.encode()) > 255 for word in found.groups()):
            raise InputError("this is not a user's line", _FORM, where)
        if found[1] in users:
            raise InputError("an earlier line has the same user", "keep one", where)
        if len(users) == MAX_USERS:
            raise InputError(f"more than {MAX_USERS:,} users", "remove some", where)
        users[found[1]] = found[2]
    if not users:
        raise InputError("it names no user", _FORM, Location(file))
    return users
