"""Requests and replies in lines of JSON, as QEMU's monitor and the guest's agent exchange them."""

import contextlib
import itertools
import json
import socket
import threading
from concurrent.futures import Future


class GuestError(Exception):
    pass


class Channel:
    def __init__(self):
        self._socket, self.far_end = socket.socketpair()
        self._ids, self._waiting, self._lock = itertools.count(), {}, threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def expect(self, id):
        """The future reply with this id."""
        self._waiting[id] = Future()
        return self._waiting[id]

    def ask(self, **request):
        with self._lock:
            reply = self.expect(id := next(self._ids))
            self._socket.sendall(json.dumps(request | {"id": id}).encode() + b"\n")
        return reply

    def _listen(self):
        with self._socket, self._socket.makefile() as lines, contextlib.suppress(ConnectionError):
            for message in map(json.loads, lines):
                if reply := self._waiting.pop(message.get("id"), None):
                    if "error" in message:
                        reply.set_exception(GuestError(message["error"]))
                    else:
                        reply.set_result(message.get("result", message.get("return")))
        while self._waiting:
            self._waiting.popitem()[1].set_exception(GuestError("QEMU has ended"))
