"""Caches in front of one HTTP server."""

from __future__ import annotations

import json

from bench.contenders.balancers import BACKENDS, LAN, SERVICE, WAN
from bench.contenders.p4chain import run_p4chain
from bench.veth import BOX_CPU, Box, pinned

NGINX = """
daemon off; master_process off; user root; pid {folder}/{name}.pid; error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  {more}
  server {{ listen 80 backlog=4096; {server} }}
}}
"""


class P4chainCache(Box):
    name = "p4chain"

    def start(self) -> None:
        ports = {
            "lan": {"device": "lan", "address": f"{LAN}/24"},
            "wan": {"device": "wan", "address": f"{WAN}/24"},
        }
        balance = {"service": f"tcp {SERVICE}:80", "backends": BACKENDS[0]}
        chains = [{"from": "lan", "functions": ["cache", {"balance": balance}]}]
        chain_file = self.folder / "chains.yaml"
        chain_file.write_text(json.dumps({"version": 1, "ports": ports, "chains": chains}))
        self.pids = run_p4chain(self, chain_file, prefix=pinned(BOX_CPU, self.host)).pids
        self.settle_xdp()


class NginxCache(Box):
    """With its files kept open, which is its fastest."""

    name = "nginx"
    programs = ("nginx",)

    def start(self) -> None:
        addresses = {LAN: "lan", SERVICE: "lan", WAN: "wan"}
        self.host.ip(*(f"address add {own}/24 dev {device}" for own, device in addresses.items()))
        more = f"proxy_cache_path {self.folder}/cache keys_zone=all:1m; open_file_cache max=100;"
        server = f"location / {{ proxy_pass http://{BACKENDS[0]}; proxy_cache all; }}"
        text = NGINX.format(folder=self.folder, name="cache", more=more, server=server)
        (path := self.folder / "cache.conf").write_text(text)
        nginx = self.launch("nginx", "-e", "stderr", "-c", path)
        nginx.wait_for(lambda: self.host.is_listening(80))


CACHES: list[type[Box]] = [P4chainCache, NginxCache]
