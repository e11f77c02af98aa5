"""Sends the same scenarios through p4chain and through nftables with conntrack."""
