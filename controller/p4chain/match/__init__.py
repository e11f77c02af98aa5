"""Expressions: tcpdump's filter language and the sets of packets that it describes."""
