"""Functions that end connections, between Linux's own TCP and real clients and servers."""

import json
import random
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.certificates import make_certificates
from tests.support.namespaces import Network, eventually
from tests.support.services import tester as service
from tests.support.shared import P4CHAIN
from tests.support.three_hosts import PORTS, SERVER, three_hosts

pytestmark = pytest.mark.xdist_group("services")

VIP = "10.0.0.80"
CHAINS = f"""
version: 1
{PORTS}
tcp:
  - {{match: port 5202, congestion: newreno}}
  - {{match: port 5203, congestion: dctcp}}
chains:
  - from: lan
    functions:
      - tls: {{file: [a.test.key, "*.b.test.pem", a.test.pem, "*.b.test.key"], match: dst {VIP}}}
      - tls:
          file: [a.test.pem, a.test.key, wrong.test.pem, wrong.test.key]
          match: dst host {SERVER} and port 443
          others: pass
          encrypt: true
          ca: origin/ca.pem
      - plugin: {{load: echo, service: ["tcp 10.0.0.1:7", "tcp [2001:db8:1::1]:7", "tcp {VIP}:7"]}}
      - socks: {{service: ["tcp 10.0.0.1:1080", "tcp [2001:db8:1::1]:1080"]}}
      - socks: {{service: "tcp 10.0.0.1:1081", file: users}}
      - {service("relay", ", match: portrange 5201-5203")}
      - ips:
          match: port (80 or 443)
          rules: reject http any any -> any any (msg:"no"; http.uri; content:"/attack"; sid:1;)
      - http: {{block: /private, response: {{set: {{Server: hidden}}}}, match: port (80 or 443)}}
      - cache:
      - balance: {{service: "tcp {VIP}:443", backends: "{SERVER}:80"}}
      - firewall: {{rules: ["reject tcp dst port 82", "deny tcp dst port (83 or 7 or 1080)", allow tcp]}}
      - nat: {{address: 203.0.113.2}}
"""
NGINX = """
listen 80; listen [::]:80; listen 81; listen 82; listen 83; listen 443 ssl;
ssl_certificate {folder}/origin/a.test.pem; ssl_certificate_key {folder}/origin/a.test.key;
dav_methods PUT; expires 1h;
location = /who {{ expires off; return 200 "$scheme $ssl_server_name $remote_addr"; }}
"""


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def build(network, options="", chains=CHAINS, **cables):
    client, box, server = three_hosts(network, **cables)
    folder = network.folder
    make_certificates(folder, "a.test", "*.b.test", "wrong.test")
    make_certificates(folder / "origin", "a.test")
    (folder / "users").write_text("user ann password s3cret\n")
    (folder / "small").write_text("small")
    server.serve_nginx(NGINX.format(folder=folder))
    for port in (5201, 5202, 5203):
        server.serve(f"iperf3 -s -p {port}", port)
    process = box.run_p4chain(chains, f"--state {folder}/state {options}")
    return SimpleNamespace(client=client, box=box, server=server, folder=folder, process=process)


@pytest.fixture(scope="module")
def clean(tmp_path_factory, services):
    with Network(tmp_path_factory.mktemp("clean")) as network:
        yield build(network, "--cores 2")


@pytest.fixture(scope="module")
def lossy(tmp_path_factory, services):
    """Each of the two cables loses 5% of the frames, reorders as many, and takes 2 ms each way."""
    with Network(tmp_path_factory.mktemp("lossy")) as network:
        yield build(network, loss=0.05, delay=0.002)


def curl(site, arguments, name="a.test", to=VIP):
    trust = f"--cacert {site.folder}/ca.pem --resolve {name}:443:{to}"
    process = site.client.start(f"curl --noproxy '' -sSg --max-time 600 {trust} {arguments}")
    return process.wait(), process.log.read_text()


def fetch(site, arguments, **options):
    status, text = curl(site, arguments, **options)
    assert status == 0, text
    return text


def connect(site, address, port):
    end = site.client.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    end.settimeout(120)
    end.connect((address, port))
    return end


def read_all(end):
    return b"".join(iter(lambda: end.recv(1 << 16), b""))


WAYS = {
    "cache": (f"http://{SERVER}", VIP),
    "cache6": ("http://[2001:db8::7]", VIP),
    "tls": ("https://a.test", VIP),
    "tls-twice": ("https://a.test", SERVER),
    "socks": (f"--socks5 10.0.0.1:1080 http://{SERVER}:81", VIP),
    "socks-and-cache": (f"--socks4 10.0.0.1:1080 http://{SERVER}", VIP),
}


def carries_both_ways(site, way, size):
    (start, to), name = WAYS[way], f"{way}-{size}"
    (given := site.folder / "given").write_bytes(data := random.Random(name).randbytes(size))
    fetch(site, f"--fail {start}/{name} -T {given}", to=to)
    results = [(site.folder / name).read_bytes() == data]
    for _ in range(2):
        fetch(site, f"{start}/{name} -o {site.folder}/taken", to=to)
        results.append((site.folder / "taken").read_bytes() == data)
    return all(results)


@pytest.mark.parametrize("way", WAYS)
def test_curl_gets_the_right_bytes(clean, way):
    assert carries_both_ways(clean, way, 20 * 10**6)


@pytest.mark.parametrize(
    ("way", "size"),
    [("tls-twice", 100_000), ("socks", 100_000), *(long(w, 5 * 10**6) for w in WAYS)],
)
def test_curl_gets_the_right_bytes_over_bad_cables(lossy, way, size):
    assert carries_both_ways(lossy, way, size)


@pytest.mark.parametrize("address", ["10.0.0.1", "2001:db8:1::1"])
@pytest.mark.parametrize(("site", "size"), [("clean", 30 * 10**6), long("lossy", 300_000)])
def test_the_echo_server_returns_all_before_it_closes(request, site, size, address):
    end, data = connect(request.getfixturevalue(site), address, 7), random.Random(1).randbytes(size)
    with ThreadPoolExecutor(1) as pool:
        echoed = pool.submit(read_all, end)
        end.sendall(data)
        end.shutdown(socket.SHUT_WR)
        is_right = echoed.result() == data
    assert is_right


@pytest.mark.parametrize("port", [5201, 5202, 5203])
@pytest.mark.parametrize(("site", "size"), [("clean", "50M"), long("lossy", "300K")])
def test_iperf3_runs_with_each_congestion_control(request, site, size, port):
    client = request.getfixturevalue(site).client
    report = json.loads(client.run(f"iperf3 -c {SERVER} -p {port} -R -n {size} -l 16K -J"))
    assert report["end"]["sum_received"]["bytes"] >= int(size[:-1]) << (10 if "K" in size else 20)


@pytest.mark.parametrize("site", ["clean", long("lossy")])
@pytest.mark.parametrize("url", [f"http://{SERVER}/small", f"https://{VIP}/small"])
def test_wrk_meets_no_errors(request, site, url):
    report = request.getfixturevalue(site).client.run(f"wrk -t1 -c16 -d1 --timeout 20 {url}")
    assert int(re.search(r"(\d+) requests in", report)[1]) > 16
    assert "errors" not in report and "Non-2xx" not in report


def s_client(site, options, to=f"{VIP}:443"):
    request = r"printf 'GET /who HTTP/1.0\r\n\r\n'"
    trust = f"-CAfile {site.folder}/ca.pem -verify_return_error -ign_eof"
    done = site.client.attempt(
        f'sh -c "{request} | openssl s_client -connect {to} {trust} {options}"'
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize("site", ["clean", long("lossy")])
@pytest.mark.parametrize("version", ["1_2", "1_3"])
def test_openssl_connects_and_resumes(request, site, version):
    site = request.getfixturevalue(site)
    options = f"-tls{version} -servername a.test -verify_hostname a.test -alpn h2,http/1.1"
    first = s_client(site, f"{options} -sess_out {site.folder}/ticket")
    assert f"New, TLSv{version.replace('_', '.')}" in first and "ALPN protocol: http/1.1" in first
    again = s_client(site, f"{options} -sess_in {site.folder}/ticket")
    assert "Reused" in again and "http  203.0.113.2" in again and "unexpected eof" not in again


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-servername X.b.test", "subject=CN = *.b.test"),
        ("-noservername", "subject=CN = *.b.test"),
        ("-servername x.y.b.test", "unrecognized name"),
        ("-servername .test", "unrecognized name"),
        ("-servername a.test -tls1_1 -cipher DEFAULT@SECLEVEL=0", "protocol version"),
    ],
)
def test_the_name_picks_the_certificate(clean, options, expected):
    assert expected.replace(" ", "") in s_client(clean, options).replace(" ", "")


def alerts(site):
    text = site.process.log.read_text()
    return [json.loads(line)["alert"]["signature"] for line in text.splitlines() if line[:1] == "{"]


@pytest.mark.parametrize("to", [VIP, SERVER])
def test_later_functions_see_plain_text(clean, to):
    assert "Server: hidden" in fetch(clean, "-I https://a.test/small", to=to)
    assert fetch(clean, "https://a.test/private", to=to) == "Blocked\n"
    assert "reset" in curl(clean, "https://a.test/attack", to=to)[1]
    eventually(lambda: "no" in alerts(clean))


def test_it_encrypts_again_only_to_a_server_that_proves_its_name(clean):
    assert fetch(clean, "https://a.test/who", to=SERVER) == "https a.test 203.0.113.2"
    assert fetch(clean, "https://wrong.test/who", name="wrong.test", to=SERVER) == "Bad Gateway\n"
    eventually(lambda: "no TLS with the server: hostname mismatch" in alerts(clean))


def test_other_names_pass_to_the_server_unread(clean):
    answer = fetch(clean, "-k https://other.test/who -i", name="other.test", to=SERVER)
    assert answer.endswith("https other.test 203.0.113.2") and "Server: nginx" in answer


def test_a_service_may_stand_behind_tls(clean):
    context = ssl.create_default_context(cafile=clean.folder / "ca.pem")
    with context.wrap_socket(connect(clean, VIP, 7), server_hostname="a.test") as end:
        end.sendall(b"hello")
        assert end.recv(99) == b"hello" and end.unwrap().recv(9) == b""


@pytest.mark.parametrize(
    "options",
    [
        f"--socks4 10.0.0.1:1080 http://{SERVER}",
        f"--socks4a 10.0.0.1:1080 http://{SERVER}",
        f"--socks5-hostname 10.0.0.1:1080 http://{SERVER}",
        f"--socks5 ann:s3cret@10.0.0.1:1081 http://{SERVER}:81",
    ],
)
def test_socks_connections_pass_the_chain(clean, options):
    assert fetch(clean, f"{options}/who") == "http  203.0.113.2"


def test_socks_serves_ipv6_and_meets_the_later_functions(clean):
    proxy = "--socks5 [2001:db8:1::1]:1080 http://[2001:db8::7]"
    assert fetch(clean, f"{proxy}/who") == "http  2001:db8:1::5"
    assert fetch(clean, f"{proxy}/private") == "Blocked\n"
    assert curl(clean, f"{proxy}/attack")[0] != 0


def socks_reply(site, address, port, command=1):
    if isinstance(address, str):
        address = b"\1" + socket.inet_aton(address)
    end = connect(site, "10.0.0.1", 1080)
    for byte in b"\5\1\0\5" + bytes([command, 0]) + address + port.to_bytes(2):
        end.send(bytes([byte]))
    return end.makefile("rb").read(12)[3]


@pytest.mark.parametrize(
    ("address", "port", "reply"),
    [
        (SERVER, 81, 0),
        (SERVER, 82, 2),
        (SERVER, 83, 2),
        (SERVER, 84, 5),
        (SERVER, 0, 2),
        ("198.51.100.1", 80, 3),
        ("10.0.0.1", 1080, 2),
        ("203.0.113.2", 80, 2),
        ("127.0.0.1", 80, 2),
        ("224.0.0.9", 80, 2),
        (b"\3\x09localhost", 80, 2),
        (b"\3\3a\0b", 80, 4),
        (b"\4" + bytes(16), 80, 8),
    ],
)
def test_socks_tells_why_it_cannot_connect(clean, address, port, reply):
    assert socks_reply(clean, address, port) == reply


def test_socks_refuses_other_commands_and_strangers(clean):
    assert socks_reply(clean, SERVER, 81, command=2) == 7
    for proxy in ("--socks5 ann:wrong@", "--socks5 bob:s3cret@", "--socks5 ", "--socks4 ann@"):
        assert curl(clean, f"{proxy}10.0.0.1:1081 http://{SERVER}/who")[0] == 97


def test_the_api_shows_no_secret(clean):
    files = json.loads(clean.box.fetch("http://127.0.0.1:8080/v1/bundle").stdout)["files"]
    key = (clean.folder / "a.test.key").read_text().splitlines()[1]
    assert key not in json.dumps(files) and files["users"] == "user ann password (hidden)\n"
    assert files["origin/ca.pem"] == (clean.folder / "origin/ca.pem").read_text()


def test_connections_last_through_moves_and_changes(clean):
    ends = [connect(clean, "10.0.0.1", 7) for _ in range(20)]
    proxied = [connect(clean, "10.0.0.1", 1080) for _ in range(20)]
    for end in proxied:
        end.sendall(b"\4\1\0\x51" + socket.inet_aton(SERVER) + b"\0")
        assert end.recv(8)[1] == 0x5A
    path = clean.folder / "changed.yaml"
    path.write_text(CHAINS.replace("allow tcp]", "deny udp, allow tcp]"))
    for command in ("scale 1", f"apply {path}", "scale 2", "rollback"):
        clean.box.run(f"{P4CHAIN} {command}")
        for end, other in zip(ends, proxied, strict=True):
            end.sendall(b"here")
            other.sendall(b"GET /small HTTP/1.1\r\nHost: a\r\n\r\n")
            assert end.recv(9) == b"here" and other.recv(999).startswith(b"HTTP/1.1 200")
    path.write_text(CHAINS.replace("allow tcp]", "deny tcp dst port 81, allow tcp]"))
    clean.box.run(f"{P4CHAIN} apply {path}")
    proxied[0].sendall(b"GET /small HTTP/1.1\r\nHost: a\r\n\r\n")
    with pytest.raises(ConnectionResetError):
        read_all(proxied[0])
    clean.box.run(f"{P4CHAIN} rollback")


@pytest.mark.parametrize("address", [long("10.0.0.1"), "2001:db8:1::1"])
@pytest.mark.parametrize("device", ["lan0", long("lan0, driver: packet"), "'net_tap0,iface=tap0'"])
def test_the_device_cuts_and_sums_segments(tmp_path, services, device, address):
    """A veth passes large frames on as they are. DPDK's tap only sums."""
    with Network(tmp_path) as network:
        client, box, _ = three_hosts(network)
        function = service("obey", ", service: ['tcp 10.0.0.1:7', 'tcp [2001:db8:1::1]:7']")
        ports = PORTS.replace("lan0", device)
        box.run_p4chain(f"version: 1\n{ports}\nchains: [{{from: lan, functions: [{function}]}}]")
        if "tap" in device:
            client.run("ip link delete eth0")
            box.run(f"ip link set tap0 netns {client.name} address 02:00:00:00:00:05")
            client.configure("tap0", "10.0.0.5/24", "2001:db8:1::5/64")
        end = connect(SimpleNamespace(client=client), address, 7)
        end.sendall(b"dddq")
        is_right = read_all(end) == b"d" * (3 + (3 << 20)) + b"q"
        assert is_right and (box.counters()["out"]["lan"] < 1000) != ("tap" in device)
