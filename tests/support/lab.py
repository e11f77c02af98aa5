"""A lab that stays up, and takes one command after another at its prompt."""

import os
import select
import subprocess

from tests.support.shared import P4CHAIN, needs_bmv2, needs_namespaces, program

_PROMPT = b"p4chain> "


class Lab:
    def __init__(self, *arguments):
        program("mnexec")
        needs_namespaces()
        if "--target=bmv2" in arguments:
            needs_bmv2()
        self._process = subprocess.Popen(
            [P4CHAIN, "lab", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self.introduction = self._answer()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.communicate()

    def _answer(self):
        seen = b""
        while not seen.endswith(_PROMPT):
            assert select.select([self._process.stdout], [], [], 600)[0], seen.decode()
            more = os.read(self._process.stdout.fileno(), 1 << 16)
            assert more, seen.decode()
            seen += more
        return seen.removesuffix(_PROMPT).decode().strip()

    def __call__(self, line):
        """Gives what it printed."""
        self._process.stdin.write(f"{line}\n".encode())
        return self._answer()

    def reaches(self, host, other, seconds=20):
        return "bytes from" in self(f"{host} ping -c1 -i0.2 -w{seconds} {other}")

    def signal(self, host, name, pattern="p4chain"):
        """To the lab's processes on that host."""
        return self(f"{host} pkill -{name} --ns $$ --nslist net -f '^[^ ]*python.*{pattern}'")
