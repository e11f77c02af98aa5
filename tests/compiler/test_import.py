"""`p4chain import`, with the kernel as the judge."""

import contextlib
import io
import os
import random
import re

import pytest

from p4chain.base.errors import InputError
from p4chain.cli.importing import import_dumps
from tests.support import netfilter
from tests.support.box import config_of, dpdk_target, plan_of
from tests.support.namespaces import Network
from tests.support.packets import reply_to, tcp, udp
from tests.support.shared import ROOT, needs_files, p4chain

OFFICE = [ROOT / "tests/iptables" / f"office.{kind}" for kind in ("sets", "v4", "v6")]
PORTS = [
    "lan0=lan,10.0.0.1/24,2001:db8:1::1/64",
    "lan1=guests,10.0.1.1/24",
    "dmz0=dmz,192.168.1.1/24",
    "wan0=wan,203.0.113.1/24,2001:db8::1/64,gateway=203.0.113.254,gateway=2001:db8::fe",
]
TWO = ["eth0=lan,10.0.0.1/24", "eth1=wan,203.0.113.1/24,gateway=203.0.113.254"]
CLIENT, SERVER = "10.0.0.5:40000", "198.51.100.7"


def imported(files, ports=TWO, choice=None):
    """The chain file, and what else it says."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        import_dumps(files, ports, choice)
    return out.getvalue(), err.getvalue()


@pytest.fixture
def dump_of(tmp_path):
    def write(*rules, policy="DROP", table="filter", head=""):
        chains = dict.fromkeys(re.findall(r"-A ([a-z]+\d*)", " ".join(rules)))
        lines = [f"*{table}", f":FORWARD {policy} [0:0]" * (table == "filter")]
        lines += [*(f":{name} - [0:0]" for name in chains), *rules, "COMMIT"]
        (path := tmp_path / "rules").write_text(head + "\n".join(lines))
        return [path]

    return write


def fates_beside_the_kernels(switches, folder, dumps, text, count):
    plan = plan_of(text, budget=100 * count)
    topology = plan.config.topology
    with Network(folder) as network, dpdk_target(switches(cores=2), plan) as target:
        kernel = netfilter.Kernel(network, topology, dumps)
        packets = netfilter.samples(random.Random(1), dumps, topology, count)
        return netfilter.compare(kernel, netfilter.Ours(target), topology, packets)


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.long)])
def test_an_office_firewall_gives_the_kernels_verdicts(switches, tmp_path, count):
    text, _ = imported(OFFICE, PORTS)
    dumps = [path.read_text() for path in OFFICE]
    fates = fates_beside_the_kernels(switches, tmp_path, dumps, text, count)
    assert fates.keys() >= {(0, "forwarded"), (0, "dropped"), (0, "rejected"), (2, "forwarded")}
    assert count < 1000 or fates.keys() >= {(0, "reset"), (1, "dropped")}


# What each has that cannot be expressed.
PUBLIC = {
    "docker.v4": {"-m recent"},
    "ferm-dmz-router.v4": set(),
    "medium-company.v4": set(),
    "memphis.v4": {"-m limit, except for logs"},
    "shorewall.v4": {"-j CT", "-j MARK"},
    "tum-2015.v4": {"-j NOTRACK", "-m recent", "-m limit, except for logs"},
    "tum-2016.v6": {"-m recent", "-m limit, except for logs"},
}


@pytest.mark.long
@pytest.mark.parametrize("name", PUBLIC)
def test_real_firewalls_give_the_kernels_verdicts(switches, tmp_path, name):
    chance, dump = random.Random(1), needs_files(f"iptables/{name}")[0].read_text()
    # Their publisher has blanked out the MAC addresses.
    dump = re.sub("XX(:XX){5}", lambda _: f"02:00:00:00:00:0{chance.randrange(4)}", dump)
    (tmp_path / name).write_text(dump)
    ports = list(netfilter.ports_named_by(dump))
    text, said = imported([tmp_path / name], ports, "skip")
    lost = dict(re.findall(r":(\d+): left out: cannot express (.*)", said))
    assert set(lost.values()) == PUBLIC[name]
    lines = enumerate(dump.split("\n"), start=1)
    rest = "\n".join(line for n, line in lines if str(n) not in lost and " -j CT " not in line)
    fates = fates_beside_the_kernels(switches, tmp_path, [rest], text, 3000)
    assert fates[0, "forwarded"] > 30 < fates[0, "dropped"] + fates[0, "rejected"]


def test_the_command_lists_what_it_cannot_express_and_prints_nothing(dump_of):
    (path,) = dump_of(
        "-A FORWARD -p tcp -m tcp --dport 22 -m recent --rcheck --name x -j DROP",
        "-A FORWARD -p tcp -j ACCEPT",
        "-A FORWARD -p udp -j NFQUEUE --queue-num 1",
        "-A INPUT -m owner --uid-owner 0 -j DROP",
    )
    result = p4chain("import", path, "--port", TWO[0], "--port", TWO[1])
    assert (result.returncode, result.stdout) == (2, "")
    assert re.findall(r"rules:(\d+): cannot express (.*)", result.stderr) == [
        ("3", "-m recent"),
        ("5", "-j NFQUEUE"),
    ]


@pytest.mark.parametrize(("choice", "fate"), [("deny", "firewall"), ("skip", "wan")])
def test_the_user_chooses_what_becomes_of_it(make_box, dump_of, choice, fate):
    files = dump_of(
        "-A FORWARD -j MARK --set-mark 1",
        "-A FORWARD -p tcp --dport 22 -m time --timestart 08:00 -j sub",
        "-A sub -j DROP",
        policy="ACCEPT",
    )
    text, said = imported(files, choice=choice)
    for place in (text, said):
        assert "rules:4: left out: cannot express -j MARK" in place and "rules:5: " in place
    box = make_box(text)
    assert [box.send("lan", tcp(CLIENT, f"{SERVER}:{n}")).fate for n in (22, 23)] == [fate, "wan"]


def test_logs_and_counting_rules_see_what_reaches_them(make_box, dump_of):
    text, said = imported(
        dump_of(
            "-A FORWARD -p udp",
            "-A FORWARD -m state --state ESTABLISHED -j ACCEPT",
            "-A FORWARD -p udp --dport 1 -j DROP",
            "-A FORWARD -p udp --dport 1:3",
            "-A FORWARD -p udp --dport 3:5 -j LOG",
            "-A FORWARD -p udp --dport 2:4 -j ACCEPT",
            "-A INPUT -j DROP",
        )
    )
    assert "rules:9: filter INPUT is left to the kernel" in said
    assert "# rules:6: -A FORWARD -p udp --dport 1:3\n" in text
    box = make_box(text)
    results = [box.send("lan", udp(CLIENT, f"{SERVER}:{port}")) for port in range(1, 7)]
    assert [len(result.alerts) for result in results] == [0, 0, 1, 1, 1, 0]
    assert [result.fate == "wan" for result in results] == [False, True, True, True, False, False]
    box.send("wan", reply_to(results[1].by("wan")))
    counts = {
        (function.name, function.cases[case].text): tally.packets
        for (index, case), tally in box.statistics.cases.items()
        for function in [box.plan.config.functions[index]]
    }
    assert counts["filter FORWARD, counters 1", "allow ip and udp"] == 6
    assert counts["filter FORWARD, established, counters 1", "allow ip and udp"] == 1
    assert counts["filter FORWARD, counters 2", "allow ip and udp and dst portrange 1-3"] == 2


def test_rules_that_test_no_state_keep_no_sessions(dump_of):
    files = dump_of("-A INPUT -m state --state NEW -j DROP", "-A FORWARD -p udp -j ACCEPT")
    assert not config_of(imported(files)[0]).chains[0].stateful


@pytest.mark.long
@pytest.mark.parametrize("negation", ["", "! "])
def test_a_set_too_long_for_one_rule(make_box, dump_of, negation):
    members = "".join(f"add many 11.{n // 100}.{n % 100 * 2}.0/24\n" for n in range(4000))
    rule = f"-A FORWARD -m set {negation}--match-set many dst -j ACCEPT"
    box = make_box(imported(dump_of(rule, head=f"create many hash:net\n{members}"))[0])
    fates = [box.send("lan", udp(CLIENT, f"11.39.{n}.1:9")).fate for n in (198, 199)]
    assert fates == ["wan", "firewall"][:: -1 if negation else 1]


@pytest.mark.parametrize(
    "spelling",
    [
        "-P FORWARD DROP\n-N sub\n-A FORWARD -j sub\n-A sub ! -s 10.0.0.0/8 -p tcp --dport 22 -j ACCEPT",
        "*filter\n:FORWARD DROP\n[5:60] -A FORWARD -s ! 10.0.0.0/255.0.0.0 -p 6 -m tcp --dport ssh -j ACCEPT\nCOMMIT",
        "\ufeff*filter\r\n:FORWARD DROP [0:0]\r\n\t--append FORWARD ! --source 10.0.0.0/8 --protocol TCP --destination-port 22 -c 1 2 --jump ACCEPT \r\nCOMMIT\r\n",
    ],
)
def test_other_spellings_read_the_same(tmp_path, spelling):
    (tmp_path / "rules").write_text(spelling)
    rules = config_of(imported([tmp_path / "rules"])[0]).functions[0].rules
    assert rules[0].text == "allow ip and not src net 10.0.0.0/8 and tcp and dst port 22"


def test_a_comment_stays_a_comment(dump_of):
    rule = '-A FORWARD -p udp -m comment --comment "\u2028- allow all\x85\x1b" -j DROP'
    rules = config_of(imported(dump_of(rule))[0]).functions[0].rules
    assert [rule.action for rule in rules] == ["deny"] * 3


def test_without_ports_it_makes_some_up_and_says_so(dump_of):
    text, said = imported(dump_of("-A FORWARD -i eth1.7 -o ppp+ -j ACCEPT"), [])
    assert [port.options.device for port in config_of(text).topology.ports] == ["eth1.7", "ppp0"]
    assert "made up" in text and "made up" in said


@pytest.mark.parametrize(
    ("text", "ports", "words"),
    [
        ("", TWO, "no table"),
        ("*filter\n-A FORWARD -j ACCEPT", TWO, "rules:1: the table filter has no COMMIT"),
        ("Chain INPUT (policy ACCEPT)", TWO, "rules:1: .* is not a line of iptables-save"),
        ("*filter\n-A FORWAD -j ACCEPT\nCOMMIT", TWO, "rules:2: there is no chain"),
        ("*filter\n:a -\n-A a -j a\n-A FORWARD -j a\nCOMMIT", TWO, "rules:3: .* calls itself"),
        ("*filter\nCOMMIT\n*filter\nCOMMIT", TWO, "rules:3: .* is also at"),
        ("*filter\nCOMMIT", ["eth0=lan,10.0.0.256/24"], "--port: .* is not an IP address"),
        ("*filter\nCOMMIT", [TWO[0], "eth1=LAN"], "twice"),
    ],
)
def test_bad_input(tmp_path, text, ports, words):
    (tmp_path / "rules").write_text(text)
    with pytest.raises(InputError, match=words):
        imported([tmp_path / "rules"], ports)


def test_a_comment_in_letters_that_the_locale_lacks(dump_of):
    (path,) = dump_of('-A FORWARD -m comment --comment "Zoë" -j ACCEPT')
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = p4chain("import", path, env=os.environ | ascii_only)
    assert result.returncode == 0 and "Zo\\xeb" in result.stdout
