// DPDK 24.11 declares this function without extern "C". The first declaration decides, so the
// build puts this header before all others.
#pragma once

extern "C" struct rte_ring* rte_ring_create_elem(const char* name, unsigned esize, unsigned count,
                                                 int socket_id, unsigned flags);
