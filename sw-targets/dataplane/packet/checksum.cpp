#include "packet/checksum.hpp"

#include "base/clones.hpp"
#include "packet/vector_sum.hpp"

namespace p4chain {
namespace {

FOR_EACH_PROCESSOR uint64_t sum_for_processor(const uint8_t* bytes, size_t size) {
  return vector_sum<false>(bytes, size, nullptr);
}

}  // namespace

uint64_t block_sum(const uint8_t* bytes, size_t size) { return sum_for_processor(bytes, size); }

}  // namespace p4chain
