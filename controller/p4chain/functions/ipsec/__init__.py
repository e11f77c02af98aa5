"""The `ipsec` function."""

DROP_REASONS = {
    "ipsec_invalid": "ESP from the peer that is forged, fragmented, malformed or of an unknown SPI",
    "ipsec_replay": "its ESP sequence number has been seen, or is too old",
    "ipsec_policy": "tunnel traffic that came in the clear, or other traffic through the tunnel",
    "ipsec_exhausted": "the tunnel has used all its sequence numbers, and needs new keys",
}
