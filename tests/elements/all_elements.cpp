// Every element with its default sizes, for clang-tidy.
#include "elements/basic.hpp"
#include "elements/checksum_update.hpp"
#include "elements/ciphers.hpp"
#include "elements/esp_in.hpp"
#include "elements/esp_out.hpp"
#include "elements/flow_cache.hpp"
#include "elements/lpm.hpp"
#include "elements/maglev.hpp"
#include "elements/matcher.hpp"
#include "elements/nat.hpp"
#include "elements/overlay.hpp"
#include "elements/parser.hpp"
#include "elements/priority_queue.hpp"
#include "elements/probes.hpp"
#include "elements/rates.hpp"
#include "elements/rewriter.hpp"
#include "elements/session_table.hpp"
#include "elements/sketches.hpp"
#include "elements/tags.hpp"
#include "elements/tcam.hpp"
#include "harness.hpp"
#include "show_session.hpp"

namespace elements {

template class Capture<>;
template class CountMin<>;
template class Discard<>;
template class EspIn<>;
template class EspOut<>;
template class FlowCache<>;
template class HyperLogLog<>;
template class Lpm<>;
template class Maglev<>;
template class Mark<>;
template class Matcher<>;
template class Nat<>;
template class Parser<>;
template class PriorityQueue<>;
template class SessionTable<>;
template class Tcam<>;
template class Tee<>;
template class TokenBucket<>;

}  // namespace elements
