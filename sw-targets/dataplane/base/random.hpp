// Numbers that nobody can guess.
#pragma once

#include <openssl/rand.h>

#include <cstdint>
#include <stdexcept>

namespace p4chain {

inline uint64_t random_number() {
  uint64_t number = 0;
  if (RAND_bytes(reinterpret_cast<unsigned char*>(&number), sizeof number) != 1) {
    throw std::runtime_error("OpenSSL cannot provide random numbers");
  }
  return number;
}

}  // namespace p4chain
