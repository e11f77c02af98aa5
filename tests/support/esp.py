"""The other end of a tunnel, which is Scapy."""

import random

from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.ipsec import ESP, SecurityAssociation
from scapy.layers.l2 import Ether

from tests.support.packets import ether, network_of

# Each with the bytes of its cipher's key.
SUITES = [("aes-gcm", 16), ("aes-gcm", 32), ("hmac-sha1", 16), ("hmac-sha256", 24)]
_INTEGRITY = {"hmac-sha1": ("HMAC-SHA1-96", 20), "hmac-sha256": ("SHA2-256-128", 32)}


def _association(spi, suite, size, source, destination):
    """Scapy's object, and the same as the end of a line of keys."""
    chance = random.Random(spi)
    key = chance.randbytes(size + 4)
    header = (IPv6 if ":" in source else IP)(src=source, dst=destination)
    if suite == "aes-gcm":
        theirs = SecurityAssociation(ESP, spi, 1, "AES-GCM", key, tunnel_header=header)
        return theirs, f"{spi} aes-gcm {key.hex()}"
    name, count = _INTEGRITY[suite]
    integrity = chance.randbytes(count)
    theirs = SecurityAssociation(
        ESP, spi, 1, "AES-CTR", key, auth_algo=name, auth_key=integrity, tunnel_header=header
    )
    return theirs, f"{spi} aes-ctr {key.hex()} {suite} {integrity.hex()}"


class Peer:
    def __init__(self, folder, suite=SUITES[0], local="203.0.113.1", peer="192.0.2.1", spi=1000):
        self.local, self.address, self.file = local, peer, folder / f"{spi}.keys"
        self._opener, ours = _association(spi, *suite, local, peer)
        self._sealer, theirs = _association(spi + 1, *suite, peer, local)
        self.file.write_text(f"out {ours}\nin {theirs}\n")

    def seal(self, packet, number=None):
        inner = network_of(Ether(bytes(packet)))
        return Ether(bytes(ether() / self._sealer.encrypt(inner, seq_num=number)))

    def open(self, frame):
        outer = network_of(Ether(bytes(frame)))
        assert (outer.src, outer.dst) == (self.local, self.address)
        return bytes(self._opener.decrypt(outer))
