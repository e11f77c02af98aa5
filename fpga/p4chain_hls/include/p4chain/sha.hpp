// SHA-1 and SHA-256 (FIPS 180-4), and HMAC (RFC 2104). No call compresses more than one block.
#pragma once

#include "p4chain/element.hpp"

namespace elements {

constexpr unsigned SHA_BLOCK_BYTES = 64;
constexpr unsigned MAX_DIGEST_BYTES = 32;

constexpr uint32_t SHA256_ROUNDS[] = {
    0x428A2F98, 0x71374491, 0xB5C0FBCF, 0xE9B5DBA5, 0x3956C25B, 0x59F111F1, 0x923F82A4, 0xAB1C5ED5,
    0xD807AA98, 0x12835B01, 0x243185BE, 0x550C7DC3, 0x72BE5D74, 0x80DEB1FE, 0x9BDC06A7, 0xC19BF174,
    0xE49B69C1, 0xEFBE4786, 0x0FC19DC6, 0x240CA1CC, 0x2DE92C6F, 0x4A7484AA, 0x5CB0A9DC, 0x76F988DA,
    0x983E5152, 0xA831C66D, 0xB00327C8, 0xBF597FC7, 0xC6E00BF3, 0xD5A79147, 0x06CA6351, 0x14292967,
    0x27B70A85, 0x2E1B2138, 0x4D2C6DFC, 0x53380D13, 0x650A7354, 0x766A0ABB, 0x81C2C92E, 0x92722C85,
    0xA2BFE8A1, 0xA81A664B, 0xC24B8B70, 0xC76C51A3, 0xD192E819, 0xD6990624, 0xF40E3585, 0x106AA070,
    0x19A4C116, 0x1E376C08, 0x2748774C, 0x34B0BCB5, 0x391C0CB3, 0x4ED8AA4A, 0x5B9CCA4F, 0x682E6FF3,
    0x748F82EE, 0x78A5636F, 0x84C87814, 0x8CC70208, 0x90BEFFFA, 0xA4506CEB, 0xBEF9A3F7, 0xC67178F2};

struct ShaState {
  uint32_t words[8];
  bool is_sha256;

  static ShaState first(bool is_sha256) {
    return is_sha256
               ? ShaState{{0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C,
                           0x1F83D9AB, 0x5BE0CD19},
                          true}
               : ShaState{{0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0}, false};
  }

  unsigned digest_bytes() const { return is_sha256 ? 32 : 20; }

  void compress(const uint8_t* block) {
    uint32_t schedule[80];
    uint32_t state[8];
    for (unsigned n = 0; n < 16; ++n) {
      schedule[n] = static_cast<uint32_t>(load<4>(block + 4 * n));
      state[n % 8] = words[n % 8];
    }
    if (is_sha256) {
      run_sha256(schedule, state);
    } else {
      run_sha1(schedule, state);
    }
    for (unsigned n = 0; n < 8; ++n) {
      words[n] += state[n];
    }
  }

 private:
  static uint32_t turned(uint32_t word, unsigned right) {
    return word >> right | word << (32 - right);
  }
  static uint32_t choice(const uint32_t* x) { return (x[0] & x[1]) ^ (~x[0] & x[2]); }
  static uint32_t majority(const uint32_t* x) { return (x[0] & x[1]) | (x[2] & (x[0] | x[1])); }

  static void run_sha1(uint32_t* w, uint32_t* v) {
    constexpr uint32_t constants[] = {0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6};
    for (unsigned t = 0; t < 80; ++t) {
      if (t >= 16) {
        w[t] = turned(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 31);
      }
      const uint32_t mixes[] = {choice(v + 1), v[1] ^ v[2] ^ v[3], majority(v + 1)};
      const uint32_t mixed = mixes[t < 60 ? t / 20 : 1];
      const uint32_t sum = turned(v[0], 27) + mixed + v[4] + constants[t / 20] + w[t];
      v[4] = v[3];
      v[3] = v[2];
      v[2] = turned(v[1], 2);
      v[1] = v[0];
      v[0] = sum;
    }
  }

  static void run_sha256(uint32_t* w, uint32_t* v) {
    for (unsigned t = 0; t < 64; ++t) {
      if (t >= 16) {
        w[t] = w[t - 16] + (turned(w[t - 15], 7) ^ turned(w[t - 15], 18) ^ w[t - 15] >> 3U) +
               w[t - 7] + (turned(w[t - 2], 17) ^ turned(w[t - 2], 19) ^ w[t - 2] >> 10U);
      }
      const uint32_t first = v[7] + (turned(v[4], 6) ^ turned(v[4], 11) ^ turned(v[4], 25)) +
                             choice(v + 4) + SHA256_ROUNDS[t] + w[t];
      const uint32_t second = (turned(v[0], 2) ^ turned(v[0], 13) ^ turned(v[0], 22)) + majority(v);
      for (unsigned n = 1; n < 8; ++n) {
        v[8 - n] = v[7 - n];
      }
      v[4] += first;
      v[0] = first + second;
    }
  }
};

// Where a hash starts. With a key, that is after a block of it, and likewise for the outer hash.
struct DigestKey {
  ShaState inner;
  ShaState outer;
  bool is_keyed;

  // `key` is filled up to a block with zeros.
  void set(bool is_sha256, bool has_key, const uint8_t* key) {
    inner = outer = ShaState::first(is_sha256);
    is_keyed = has_key;
    uint8_t padded[2][SHA_BLOCK_BYTES];
    for (unsigned n = 0; n < SHA_BLOCK_BYTES; ++n) {
      padded[0][n] = key[n] ^ 0x36U;
      padded[1][n] = key[n] ^ 0x5CU;
    }
    if (has_key) {
      inner.compress(padded[0]);
      outer.compress(padded[1]);
    }
  }
};

class Digest {
 public:
  Digest() {
#pragma HLS aggregate variable = state_
#pragma HLS array_partition variable = held_ complete
  }

  void start(const DigestKey& key) {
    restart(key.inner, key.is_keyed);
    needs_outer_ = key.is_keyed;
  }

  // Up to a flit's bytes.
  void absorb(const uint8_t* bytes, unsigned size) {
    for (unsigned n = 0; n < FLIT_BYTES; ++n) {
      if (n < size) {
        held_[count_ + n] = bytes[n];
      }
    }
    count_ += size;
    total_ += size;
    if (count_ >= SHA_BLOCK_BYTES) {
      state_.compress(held_);
      copy<FLIT_BYTES>(held_, held_ + SHA_BLOCK_BYTES);
      count_ -= SHA_BLOCK_BYTES;
    }
  }

  // Call it until it gives true.
  bool finish(const DigestKey& key, uint8_t* digest) {
    const bool is_last = count_ < SHA_BLOCK_BYTES - 8;
    for (unsigned n = 0; n < SHA_BLOCK_BYTES; ++n) {
      held_[n] = n < count_ ? held_[n] : n == count_ && !is_ended_ ? 0x80 : 0;
    }
    if (is_last) {
      store<8>(held_ + SHA_BLOCK_BYTES - 8, uint64_t{8} * total_);
    }
    state_.compress(held_);
    count_ = 0;
    is_ended_ = true;
    pack(digest, state_.words);
    if (!is_last || !needs_outer_) {
      return is_last;
    }
    restart(key.outer, true);
    copy<MAX_DIGEST_BYTES>(held_, digest);
    count_ = state_.digest_bytes();
    total_ += count_;
    needs_outer_ = false;
    return false;
  }

 private:
  void restart(const ShaState& state, bool is_keyed) {
    state_ = state;
    total_ = is_keyed ? SHA_BLOCK_BYTES : 0;
    count_ = 0;
    is_ended_ = false;
  }

  ShaState state_;
  uint8_t held_[SHA_BLOCK_BYTES + FLIT_BYTES];
  unsigned count_;
  uint32_t total_;
  bool is_ended_;  // the bit after the message is in
  bool needs_outer_;
};

}  // namespace elements
