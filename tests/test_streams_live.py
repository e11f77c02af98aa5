"""Stream functions between Linux's own TCP, curl and nginx."""

import gzip
import random
import re
from types import SimpleNamespace

import pytest

from tests.support.namespaces import Network, eventually
from tests.support.three_hosts import SERVER, tcp_counter, three_hosts

pytestmark = pytest.mark.xdist_group("streams")

SHORT, LONG = b"<short>", b"<a good deal longer than that>"
# Port 81 turns SHORT into LONG, and port 82 does the reverse.
CHAINS = f"""
version: 1
ports:
  lan: {{device: lan0, address: [10.0.0.1/24, "2001:db8:1::1/64"]}}
  wan: {{device: wan0, address: [203.0.113.1/24, "2001:db8::1/64"]}}
chains:
  - from: lan
    functions:
      - ips:
          rules:
            - reject http any any -> any 80 (msg:"no"; http.uri; content:"/attack"; sid:1;)
            - alert tcp any any <> any any (msg:"seen"; content:"needle"; sid:2;)
      - http: {{block: blocked.example, response: {{set: {{Server: hidden}}}}, match: port (80 or 443)}}
      - replace: {{find: "{SHORT.decode()}", with: "{LONG.decode()}", in: http, match: port 81}}
      - replace: {{find: "{LONG.decode()}", with: "{SHORT.decode()}", in: http, match: port 82}}
      - nat: {{address: 203.0.113.2}}
      - count: {{per: session}}
"""
NGINX = """
listen 80; listen 81; listen [::]:81; listen 82; listen 443 ssl;
ssl_certificate {folder}/tls.pem; ssl_certificate_key {folder}/tls.key;
dav_methods PUT; gzip on; gzip_types *;
"""


def text_of(size, seed=0):
    chance = random.Random(seed)
    pieces = [chance.randbytes(chance.randrange(3000)).hex().encode() for _ in range(200)]
    pieces += [SHORT, LONG, SHORT[:-1], LONG[:9]] * 60
    parts = []
    while size > 0:
        parts += chance.choices(pieces, k=50)
        size -= sum(map(len, parts[-50:]))
    return b"".join(parts)


def build(network, loss, options=""):
    client, box, server = three_hosts(network, loss)
    folder = network.folder
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=server"
    server.run(f"openssl {request} -keyout {folder}/tls.key -out {folder}/tls.pem")
    server.serve_nginx(NGINX.format(folder=folder))
    process = box.run_p4chain(CHAINS, f"--state {folder}/state {options}")
    (folder / "small").write_bytes(b"a needle and " + SHORT)
    return SimpleNamespace(client=client, box=box, server=server, folder=folder, process=process)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("clean")) as network:
        yield build(network, 0, "--cores 2")


@pytest.fixture(scope="module")
def lossy(tmp_path_factory):
    """Each of the two cables loses 2% of the frames, and delays as many."""
    with Network(tmp_path_factory.mktemp("lossy")) as network:
        yield build(network, 0.02)


def curl(site, arguments):
    process = site.client.start(f"curl --noproxy * -sSg --max-time 900 {arguments}")
    assert process.wait() == 0, process.log.read_text()
    return process.log.read_text()


@pytest.mark.parametrize("megabytes", [3, pytest.param(100, marks=pytest.mark.long)])
@pytest.mark.parametrize(("port", "find", "substitute"), [(81, SHORT, LONG), (82, LONG, SHORT)])
@pytest.mark.parametrize("way", ["down", "up"])
def test_curl_gets_exactly_the_expected_bytes_over_lossy_cables(
    lossy, way, port, find, substitute, megabytes
):
    given, taken = lossy.folder / "given", lossy.folder / "taken"
    given.write_bytes(text := text_of(megabytes * 10**6))
    taken.unlink(missing_ok=True)
    sender = lossy.server if way == "down" else lossy.client
    before = tcp_counter(sender, "TCPSackRecovery")
    if way == "down":
        curl(lossy, f"http://{SERVER}:{port}/given -o {taken}")
    else:
        curl(lossy, f"--fail http://{SERVER}:{port}/taken -T {given}")
    is_right = taken.read_bytes() == text.replace(find, substitute)
    assert is_right and tcp_counter(sender, "TCPSackRecovery") > before


@pytest.mark.parametrize(
    "options",
    [
        f"http://{SERVER}:81/given",
        "http://[2001:db8::7]:81/given",
        f"--http1.0 http://{SERVER}:81/given",
        f"--compressed http://{SERVER}:81/given",
        f"--limit-rate 8M http://{SERVER}:81/given",
    ],
)
def test_bodies_are_mended_for_any_client(clean, options):
    (clean.folder / "given").write_bytes(text := text_of(6 * 10**6))
    head = curl(clean, f"{options} -D - -o {clean.folder}/taken")
    is_right = (clean.folder / "taken").read_bytes() == text.replace(SHORT, LONG)
    assert (
        is_right and "Content-Length" not in head and ("gzip" in head) == ("compressed" in options)
    )


def test_a_connection_serves_many_requests(clean):
    shown = curl(clean, "-w ,%{num_connects};" + f" http://{SERVER}:81/small" * 5)
    body = f"a needle and {LONG.decode()}"
    assert shown == f"{body},1;" + f"{body},0;" * 4
    assert "Content-Length: 20" in curl(clean, f"--head http://{SERVER}:81/small")


def test_a_small_upload_gets_its_100_continue_and_keeps_its_coding(clean):
    (clean.folder / "given").write_bytes(gzip.compress(SHORT * 3))
    fields = "-H 'Expect: 100-continue' -H 'Content-Encoding: gzip' --expect100-timeout 600"
    assert " 100 Continue" in curl(
        clean, f"-i {fields} -T {clean.folder}/given http://{SERVER}:81/put"
    )
    assert gzip.decompress((clean.folder / "put").read_bytes()) == LONG * 3


def test_hosts_are_blocked_in_http_and_tls(clean):
    def fetch(url):
        names = " ".join(
            f"--connect-to {host}.example::{SERVER}:" for host in ("www.blocked", "fine")
        )
        return clean.client.fetch(url, f"-ik {names}")

    assert re.match(
        r"HTTP/1.1 403 Forbidden\n(?s:.*)\n\nBlocked\n", fetch("http://www.blocked.example/").stdout
    )
    assert "Server: hidden\n" in fetch("http://fine.example/small").stdout
    assert "access denied" in fetch("https://www.blocked.example/small").stderr
    assert "a needle" in fetch("https://fine.example/small").stdout


def test_ips_resets_an_attack_and_tells_of_it(clean):
    result = clean.client.fetch(f"http://{SERVER}/a/../%61ttack", "--path-as-is")
    assert "reset by peer" in result.stderr
    eventually(lambda: '"signature_id": 1,' in clean.process.log.read_text())
    eventually(lambda: not clean.server.run("ss -Htn state established"))


@pytest.mark.long
def test_a_smaller_mtu_further_on_is_found(tmp_path):
    with Network(tmp_path) as network:
        site = build(network, 0)
        (far,) = network.hosts("far")
        network.join(site.server, "eth1", far, "eth0")
        site.server.run("ip link set eth1 mtu 1000")
        site.server.configure("eth1", "198.51.100.1/24")
        far.configure("eth0", "203.0.113.9/32", "198.51.100.2/24", gateways=["198.51.100.1"])
        site.server.run("ip route add 203.0.113.9 via 198.51.100.2")
        site.server.set("ipv4/ip_forward", 1)
        site.server.set("ipv4/conf/eth0/proxy_arp", 1)
        far.serve_nginx(NGINX.format(folder=tmp_path))
        (tmp_path / "given").write_bytes(text := text_of(10**6))
        curl(site, f"--fail --max-time 20 http://203.0.113.9:81/taken -T {tmp_path}/given")
        is_right = (tmp_path / "taken").read_bytes() == text.replace(SHORT, LONG)
        assert is_right and re.search(r"IcmpOutDestUnreachs +[1-9]", site.server.run("nstat -asz"))
