// Numbers in network order, and records as sequences of them.
#pragma once

#include <cstdint>

namespace elements {

template <unsigned BYTES>
uint64_t load(const uint8_t* bytes) {
  uint64_t value = 0;
  for (unsigned n = 0; n < BYTES; ++n) {
    value = value << 8U | bytes[n];
  }
  return value;
}

template <unsigned BYTES>
void store(uint8_t* bytes, uint64_t value) {
  for (unsigned n = 0; n < BYTES; ++n) {
    bytes[n] = static_cast<uint8_t>(value >> (8 * (BYTES - 1 - n)));
  }
}

template <unsigned BYTES>
void copy(uint8_t* to, const uint8_t* from) {
  for (unsigned n = 0; n < BYTES; ++n) {
    to[n] = from[n];
  }
}

constexpr unsigned least(unsigned one, unsigned other) { return one < other ? one : other; }
constexpr unsigned beyond(unsigned value, unsigned floor) { return value - least(value, floor); }

constexpr unsigned bits_for(unsigned value) {
  unsigned bits = 0;
  for (unsigned n = 0; n < 32; ++n) {
    bits += value >> n != 0 ? 1 : 0;
  }
  return bits;
}

enum class CursorPass : uint8_t { measure, read, write };

// A record lists its parts once, in `template <typename Io> void fields(Io& io)`, for every pass.
// It has its own bytes, since Vitis HLS refuses a pointer within an object.
template <CursorPass PASS, unsigned MOST>
class Cursor {
 public:
  uint8_t bytes[MOST] = {};
  unsigned at = 0;

  template <typename First, typename... Rest>
  void operator()(First& first, Rest&... rest) {
    move(first);
    (*this)(rest...);
  }
  void operator()() {}

 private:
  void move(bool& value) { move_number(value); }
  void move(uint8_t& value) { move_number(value); }
  void move(uint16_t& value) { move_number(value); }
  void move(uint32_t& value) { move_number(value); }
  void move(uint64_t& value) { move_number(value); }

  template <typename Record>
  void move(Record& record) {
    record.fields(*this);
  }

  template <typename Item, unsigned COUNT>
  void move(Item (&items)[COUNT]) {
    for (unsigned n = 0; n < COUNT; ++n) {
      move(items[n]);
    }
  }

  template <typename Number>
  void move_number(Number& value) {
    if (PASS == CursorPass::write) {
      store<sizeof value>(bytes + at, value);
    } else if (PASS == CursorPass::read) {
      value = static_cast<Number>(load<sizeof value>(bytes + at));
    }
    at += sizeof value;
  }
};

// No less than their size as bytes, which leaves out padding.
template <typename... Values>
constexpr unsigned room_for() {
  const unsigned sizes[] = {1, sizeof(Values)...};
  unsigned sum = 0;
  for (const unsigned size : sizes) {
    sum += size;
  }
  return sum;
}

template <typename... Values>
void pack(uint8_t* bytes, Values&... values) {
  constexpr unsigned MOST = room_for<Values...>();
  Cursor<CursorPass::write, MOST> cursor;
  cursor(values...);
  for (unsigned n = 0; n < MOST; ++n) {
    if (n < cursor.at) {
      bytes[n] = cursor.bytes[n];
    }
  }
}

template <typename... Values>
void unpack(const uint8_t* bytes, Values&... values) {
  constexpr unsigned MOST = room_for<Values...>();
  Cursor<CursorPass::measure, 1> extent;
  extent(values...);
  Cursor<CursorPass::read, MOST> cursor;
  for (unsigned n = 0; n < MOST; ++n) {
    if (n < extent.at) {
      cursor.bytes[n] = bytes[n];
    }
  }
  cursor(values...);
}

}  // namespace elements
