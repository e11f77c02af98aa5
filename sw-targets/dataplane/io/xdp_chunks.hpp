// The pieces into which an AF_XDP socket's memory is cut. Each holds one frame.
#pragma once

#include <cstdint>
#include <string_view>

namespace p4chain {

inline uint32_t xdp_chunk_size(std::string_view driver, uint32_t mtu) {
  constexpr uint32_t SMALL_FRAME_MTU = 1700;
  // The kernel keeps 256 bytes of a chunk, and the 82599 uses only whole kilobytes of the rest.
  return mtu <= SMALL_FRAME_MTU && driver != "ixgbe" ? 2048 : 4096;
}

}  // namespace p4chain
