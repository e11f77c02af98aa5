// The pipeline. An entry file supplies the architecture: the macros CLASS_COUNTER, COUNT_CLASS,
// SWITCH_PORT and SEND_TO, the ingress port and the frame's length. Afterwards it drops the packet
// if meta.verdict says so.

#include "constants.p4"
#include "workarounds.p4"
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

control Chain(inout headers_t hdr, inout metadata_t meta) {
    // Counts the packets that end here. The cores count the ones that they get.
    @id(1) @name(".class_counter") CLASS_COUNTER class_counter;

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

        if (meta.key.port == WORKER_PORT) {
            Untag.apply(hdr, meta);
        } else if (meta.class_id == CLASS_UNCLASSIFIED) {
            Route.apply(meta);
            Classify.apply(hdr, meta);
            if (meta.verdict == VERDICT_CORE || meta.sessions != SESSIONS_NONE) {
                FindRoles.apply(meta);
                SpareSessions.apply(meta);
            }
            if (meta.verdict == VERDICT_CORE) {
                HashEnds.apply(meta);
                PickBucket.apply(meta);
            }
        }

        if (meta.verdict == VERDICT_CORE) {
            Tag.apply(hdr, meta);
            PickCore.apply(hdr, meta);
        } else {
            if (meta.key.port != WORKER_PORT || meta.verdict == VERDICT_DROP) {
                COUNT_CLASS(class_counter);
            }
            if (meta.verdict == VERDICT_FORWARD && meta.key.to == NO_PORT) {
                meta.verdict = VERDICT_DROP;
                meta.class_id = CLASS_NO_ROUTE;
                COUNT_CLASS(class_counter);
            }
            Leave.apply(hdr, meta);
        }
    }
}
