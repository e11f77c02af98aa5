"""Writes C++ from p4c-dpdk's spec and from the P4 source's constants."""
