#pragma once

#include <cstdint>
#include <cstring>

namespace p4chain {

// Nothing in a session's block or in a frame is sure to be aligned, so it is copied in and out.
template <typename T>
T load_state(const uint8_t* state) {
  T value;
  memcpy(&value, state, sizeof value);
  return value;
}

template <typename T>
void store_state(uint8_t* state, const T& value) {
  memcpy(state, &value, sizeof value);
}

}  // namespace p4chain
