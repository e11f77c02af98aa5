// The pipeline. An entry file supplies the architecture: the macros for counters, registers and
// ports, the ingress port and the frame's length. Afterwards it drops the packet if meta.verdict
// says so.
//
// REWRITES adds routing and flow entries, for a switch whose workers are elsewhere. Beside its own
// cores, the DPDK switch has a port layer and a flow cache that do the same.

#include "constants.p4"
#include "workarounds.p4"
#include "scratch.p4"
#include "headers.p4"
#include "metadata.p4"
#include "parser.p4"
#include "validate.p4"
#include "key.p4"
#include "fields.p4"
#include "generation.p4"
#include "admit.p4"
#include "route.p4"
#include "classify.p4"
#include "hash.p4"
#include "steer.p4"
#include "tag.p4"
#include "leave.p4"
#ifdef REWRITES
#include "interface.p4"
#include "next_hop.p4"
#include "tcp_window.p4"
#include "fragments.p4"
#include "gate.p4"
#include "routing_gate.p4"
#include "flows.p4"
#include "rewrite.p4"
#endif

// A packet that is punted or held keeps its verdict, so that on an FPGA no table waits for that of
// next hops, or for a gate.
#ifdef REWRITES
#define NEEDS_CORE (meta.verdict == VERDICT_CORE || meta.is_punted == 1 || hdr.flow.isValid())
#ifndef NEEDS_BUCKET
#define NEEDS_BUCKET (NEEDS_CORE || meta.is_gated == 1)
#endif
#else
#define NEEDS_CORE (meta.verdict == VERDICT_CORE)
#define NEEDS_BUCKET NEEDS_CORE
#endif

control Chain(inout headers_t hdr, inout metadata_t meta) {
    // Counts the packets that end here. The cores count the ones that they get.
    @id(1) @name(".class_counter") COUNTER(MAX_CLASSES, 24) class_counter;

    apply {
        meta.verdict = VERDICT_DROP;
        meta.service_path = 0;
        meta.session_hash = 0;
        meta.bucket = 0;
        Validate.apply(hdr, meta);
        FillKey.apply(hdr, meta);
        FillFields.apply(hdr, meta);
        Generation.apply(meta);
        Admit.apply(meta);
#ifdef REWRITES
        meta.is_punted = 0;
        meta.is_gated = 0;
        meta.gate = 0;
        CheckArrival.apply(hdr, meta);
        NoteFragments.apply(hdr, meta);
        RunFlow.apply(hdr, meta);
#endif

        if (meta.key.port == WORKER_PORT) {
            Untag.apply(hdr, meta);
        } else if (meta.class_id == CLASS_UNCLASSIFIED) {
#ifdef REWRITES
            if (!hdr.translation.isValid()) {
                Route.apply(meta);
                HidePortTag.apply(hdr, meta);
                Classify.apply(hdr, meta);
                FindNextHop.apply(hdr, meta);
            }
#else
            Route.apply(meta);
            Classify.apply(hdr, meta);
#endif
            if (NEEDS_BUCKET || meta.sessions != SESSIONS_NONE) {
                FindRoles.apply(meta);
                SpareSessions.apply(meta);
            }
            if (NEEDS_BUCKET) {
                HashEnds.apply(meta);
                PickBucket.apply(meta);
            }
        }
#ifdef REWRITES
        RoutingGate.apply(hdr, meta);
#endif

        if (NEEDS_CORE) {
            Tag.apply(hdr, meta);
#ifdef REWRITES
            AnnounceGate.apply(hdr, meta);
#endif
            PickCore.apply(hdr, meta);
        } else {
            if (meta.key.port != WORKER_PORT || meta.verdict == VERDICT_DROP) {
#ifdef REWRITES
                // A flow entry has counted its own.
                if (!hdr.translation.isValid()) {
                    COUNT(class_counter, meta.class_id);
                    CountTagAndExit.apply(hdr, meta);
                }
                Rewrite.apply(hdr);
#else
                COUNT(class_counter, meta.class_id);
#endif
            }
            if (meta.verdict == VERDICT_FORWARD && meta.key.to == NO_PORT) {
                meta.verdict = VERDICT_DROP;
                meta.class_id = CLASS_NO_ROUTE;
                COUNT(class_counter, meta.class_id);
            }
            Leave.apply(hdr, meta);
        }
    }
}
