// The pipeline for the DPDK switch on its own.

#define REWRITES

#include "chain_pna.p4"
