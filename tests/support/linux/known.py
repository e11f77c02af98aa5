"""The differences that docs/linux.md names, each with the condition by which to know it."""

import re

from tests.support.linux.datagrams import ANSWERS, ERRORS
from tests.support.linux.flows import CLIENT
from tests.support.linux.setups import TIMEOUTS

KNOWN = {}
_ONLY_OURS_FORWARDS = "dropped", "forwarded"


def excuse(difference):
    return next((case for case, fits in KNOWN.items() if fits(difference)), None)


def _known(case):
    return lambda condition: KNOWN.setdefault(case, condition)


def _word(step, client=CLIENT):
    """The client's flags are in capitals, a stray segment's follow a ?, and a pause is a ~."""
    if step.name == "idle":
        return "~"
    flags = "".join(flag for flag in step.flags if flag not in "PUEC") or "X"
    return "?" * (step.name == "stray") + (flags if step.by == client else flags.lower())


def _reads(d, pattern):
    """Matches what has passed since the session opened, and then the step that differs."""
    passed = [own for own in d.before if own.fate == "forwarded" or own.step.name == "idle"]
    start = max((n for n, own in enumerate(passed) if own.is_new), default=0)
    steps = [*(own.step for own in passed[start:]), d.step]
    return re.fullmatch(pattern, " ".join(_word(step, steps[0].by) for step in steps))


def _strays(d):
    return [own.step for own in d.before if own.step.name == "stray"]


def _has_idled(d, timeout):
    pauses = (int(own.step.detail) for own in d.before if own.step.name == "idle")
    return sum(pauses) > TIMEOUTS[timeout]


def _is_delivered(outcome):
    return outcome.fate == "forwarded" and outcome.seen[0].is_of_flow


def _only_ours_follows(d):
    is_lost = _is_delivered(d.ours) and not _is_delivered(d.linux)
    return not d.ours.is_new and (is_lost or d.fates == _ONLY_OURS_FORWARDS)


def _only_linux_follows(d):
    return _is_delivered(d.linux) and d.ours.is_new


def _differ_only_in_source(d):
    linux, ours = ([(s.kind, s.ends[1:], s.details) for s in own.seen] for own in (d.linux, d.ours))
    return linux == ours


def _source_ports(d):
    """Linux's and ours, if nothing else differs."""
    if not (_is_delivered(d.linux) and _is_delivered(d.ours) and _differ_only_in_source(d)):
        return ""
    linux, ours = ((own.seen[0].port, *own.seen[0].ends[0].split()) for own in (d.linux, d.ours))
    return f"{linux[-1]} {ours[-1]}" if linux[:2] == ours[:2] else ""


@_known("A SYN-ACK, FIN or reset that belongs to no session")
def _(d):
    is_no_opening = _word(d.step).lstrip("?").upper() in ("SA", "FA", "R", "RA")
    return is_no_opening and d.ours.is_new and d.fates == _ONLY_OURS_FORWARDS


@_known("A client's segments when no SYN-ACK has been seen")
def _(d):
    return _only_ours_follows(d) and _reads(d, r"(\??S |\?[ar] |~ )+(s )?(~ )?\??(A|FA|RA)")


@_known("A second SYN or SYN-ACK with a different sequence number")
def _(d):
    if d.run.name == "reused_ports":
        return _only_ours_follows(d) and _reads(d, "(S )+S sa A")
    is_second = _reads(d, r"(S )*(sa )*\?(S|s|sa) .*") and d.step.name == "segment"
    return is_second and (_only_ours_follows(d) or d.ours.reasons == ("tcp_invalid",))


@_known("A segment that does not fit the handshake")
def _(d):
    if d.step.name == "stray":
        # In a simultaneous open, the server's window counts only from its first plain ACK.
        is_early = d.step.seq == "past the edge" and _reads(d, r"S s (sa SA|SA sa) (A )*\?F?A")
        misfits = is_early or _reads(d, r".* \?SA|S s (sa |SA )?\S+")
        return d.ours.reasons == ("tcp_invalid",) and misfits
    return _only_ours_follows(d) and _reads(d, r"S s (sa |SA )?\?\S+ (sa |SA )?(sa|SA)")


@_known("The timeout before the handshake is complete")
def _(d):
    if not _has_idled(d, "tcp_opening"):
        return False
    if _reads(d, r"S s (sa )?SA (sa )?(~ )+\S+"):
        return _only_ours_follows(d)
    return _only_linux_follows(d) and _reads(d, r"\??A (\??[A-Z]+ )*~ a|(S )+(sa )+\?fa ~ a")


@_known("A reset whose sequence number is not exactly the next")
def _(d):
    if _reads(d, r"(S )+(s )?\?(?i:ra?) .*"):
        return _only_ours_follows(d)
    if any(step.flags in ("R", "RA") and step.seq != "next" for step in _strays(d)):
        return _only_ours_follows(d) or (_only_linux_follows(d) and _reads(d, ".* ~ a"))
    # A stray segment has made the two disagree on which is the next.
    is_reset = _strays(d) and _reads(d, r".* (a ra|A R) ~ a") and _has_idled(d, "tcp_closed")
    return is_reset and (_only_ours_follows(d) or _only_linux_follows(d))


@_known("A reset before the server has answered")
def _(d):
    is_kept = _only_ours_follows(d) or d.ours.reasons == ("tcp_invalid",)
    return is_kept and _reads(d, r"(\??[A-Z]+ )+\??(?i:ra?) (~ )?\S+")


@_known("A segment that starts in the window and ends beyond it")
def _(d):
    is_across = any((step.flags, step.seq) == ("PA", "at the edge") for step in _strays(d))
    return is_across and d.ours.reasons == ("tcp_invalid",)


@_known("A segment in the window after a reset")
def _(d):
    return _only_ours_follows(d) and _reads(d, r".* \??(?i:ra? (\S+ )*\??f?a) (\S+ )*~ a")


@_known("A second FIN from the same end")
def _(d):
    return _only_ours_follows(d) and _reads(
        d, r".* (\??FA (\S+ )*\??FA|\??fa (\S+ )*\??fa) (\S+ )*~ a"
    )


@_known("A server's SYN on the ports of a closed session")
def _(d):
    has_ended = any(_word(own.step) == "?s" and own.is_new for own in d.before[1:])
    return has_ended and _only_linux_follows(d)


@_known("A reply that comes in by another port")
def _(d):
    return d.step.name == "by another way" and _only_linux_follows(d)


@_known("A new session whose replies would clash with a closed session")
def _(d):
    is_rival = d.run.name == "rivals" and _reads(d, "S sa A (R|FA fa A) S")
    return is_rival and re.fullmatch(r"\w+ \d+", _source_ports(d))


@_known("A new session from a port below 1024 that clashes with a live session")
def _(d):
    return re.fullmatch(r"\d{1,4} another", _source_ports(d))


@_known("A NAT's ports are all taken, some by half-open sessions")
def _(d):
    is_full = [_word(own.step) for own in d.before] == ["S"] * len(d.run.setup.pool_ports)
    return is_full and d.ours.is_new and d.fates == _ONLY_OURS_FORWARDS


@_known("An inside host sends to another's outside address and port")
def _(d):
    return d.step.name == "from inside" and d.fates == _ONLY_OURS_FORWARDS


@_known("SCTP through a NAT")
def _(d):
    return d.step.name == "SCTP" and d.ours.reasons == ("nat_protocol",)


@_known("An ICMP error or reply that belongs to no session")
def _(d):
    if not d.ours.is_new or d.fates != _ONLY_OURS_FORWARDS:
        return False
    protocol, content = d.ours.seen[0].details[:2]
    return protocol in ERRORS and int(content[:2], 16) not in ANSWERS[protocol]


@_known("Fragments that overlap, or of which one is missing")
def _(d):
    return d.step.detail in ("overlapping", "one lost") and d.linux.fate == "dropped"


@_known("A first fragment without the whole TCP header")
def _(d):
    return d.step.detail == "tiny" and d.ours.reasons == ("truncated",)


@_known("A wrong TCP, UDP or ICMP checksum")
def _(d):
    return d.step.name == "wrong checksum" and d.linux.fate == "dropped"


@_known("A packet that has no route or a source route, runs out of hops or is too big")
def _(d):
    if d.linux.fate == "answer":
        is_refused = d.ours.reasons in (("firewall",), ("nat_protocol",))
        return is_refused and d.step.name.startswith(("last hop", "large", "odd"))
    if d.step.name == "source route":
        return d.fates == ("dropped", "answer") and d.ours.reasons == ("firewall",)
    faults = {"ttl_exceeded", "too_big", "not_routable"}
    return any(
        own.is_new and faults & {*own.reasons} for own in d.before[-1:]
    ) and _only_ours_follows(d)


@_known("The source address and the route of the box's own errors and resets")
def _(d):
    if d.step.name == "odd source" and d.fates == ("dropped", "answer"):
        return (
            d.step.detail in ("2001:db8:1::1", "2001:db8::1", "2001:db8:2::")
            or not d.run.setup.has_default_route
        )
    return d.fates == ("answer", "answer") and _differ_only_in_source(d)


@_known("From a broadcast or link-local IPv6 address, or to `::`, `fe80::/10` or `240.0.0.0/4`")
def _(d):
    addresses = {
        "odd source": ("10.0.0.255", "192.168.1.255", "fe80::5"),
        "odd destination": ("::", "fe80::5", "240.0.0.1"),
    }
    return d.step.detail in addresses.get(d.step.name, ()) and d.ours.fate == "dropped"
