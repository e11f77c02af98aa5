"""Mininet's prompt, with each host's commands run on the terminal itself."""

from __future__ import annotations

import contextlib
import sys

from mininet.cli import CLI

from p4chain.base.children import Child
from p4chain.base.output import say
from p4chain_lab.network import LabNetwork


class Prompt(CLI):  # type: ignore[misc]
    prompt = "p4chain> "

    def __init__(self, network: LabNetwork, controller: Child) -> None:
        """Returns when the user leaves."""
        self._network = network
        self._controller = controller
        super().__init__(network.mininet, stdin=sys.stdin)

    @classmethod
    def initReadline(cls) -> None:  # noqa: N802
        """Mininet's would leave a history file behind."""
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401

    def precmd(self, line: str) -> str:
        """A '#' is the shell's to read."""
        return "" if line.lstrip().startswith("#") else line

    def onecmd(self, line: str) -> object:
        name, command = (*line.split(maxsplit=1), "", "")[:2]
        if name not in self.mn or not command:
            return super().onecmd(line)
        self._network.execute(name, command)
        return False

    def do_pingall(self, line: str) -> None:
        """Ping between all hosts, waiting a second for each, or as many as given."""
        super().do_pingall(line or "1")

    def do_log(self, _: str) -> None:
        """Show what the controller has printed, alerts included."""
        for line in self._controller.output.splitlines():
            say(line)
