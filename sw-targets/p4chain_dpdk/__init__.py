"""The DPDK data plane: a P4Runtime switch and its workers, in a process of its own."""
