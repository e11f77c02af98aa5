// AES (FIPS 197) in counter mode, and GCM (NIST SP 800-38D) with 96-bit nonces.
#pragma once

#include "p4chain/element.hpp"

namespace elements {

constexpr unsigned BLOCK_BYTES = 16;
constexpr unsigned NONCE_BYTES = 12;

constexpr uint8_t doubled(uint8_t value) {
  return static_cast<uint8_t>(value << 1U ^ (value >> 7U) * 0x1B);
}

struct SubstitutionBox {
  uint8_t of[256];
};

// Powers of 3 reach every element of the field, so the inverse of 3^n is 3^(255 - n).
constexpr SubstitutionBox make_substitution_box() {
  uint8_t powers[256] = {1};
  for (unsigned n = 1; n < 256; ++n) {
    powers[n] = powers[n - 1] ^ doubled(powers[n - 1]);
  }
  SubstitutionBox box{{0x63}};
  for (unsigned n = 0; n < 255; ++n) {
    const unsigned inverse = powers[255 - n];
    const unsigned spread = inverse ^ inverse << 1U ^ inverse << 2U ^ inverse << 3U ^ inverse << 4U;
    box.of[powers[n]] = static_cast<uint8_t>(spread ^ spread >> 8U ^ 0x63U);
  }
  return box;
}

constexpr SubstitutionBox SUBSTITUTE = make_substitution_box();

// An element of GF(2^128), in GCM's order of bits.
struct Polynomial {
  uint64_t high;
  uint64_t low;

  Polynomial times(const Polynomial& other) const {
    Polynomial sum{};
    Polynomial shifted = other;
    for (unsigned bit = 0; bit < 128; ++bit) {
      const uint64_t takes = 0 - ((bit < 64 ? high : low) >> (63 - bit % 64) & 1U);
      sum = {sum.high ^ (shifted.high & takes), sum.low ^ (shifted.low & takes)};
      shifted = {shifted.high >> 1U ^ (shifted.low & 1U) * (0xE1ULL << 56U),
                 shifted.low >> 1U | shifted.high << 63U};
    }
    return sum;
  }
};

class AesKey {
 public:
  static constexpr bool takes(unsigned size) { return size == 16 || size == 24 || size == 32; }

  void set(const uint8_t* key, unsigned size) {
    rounds_ = size / 4 + 6;
    uint8_t constant = 1;
    for (unsigned at = 0; at < sizeof schedule_; at += 4) {
      const bool turns = at % size == 0;
      const bool substitutes = turns || (size == 32 && at % size == 16);
      for (unsigned n = 0; n < 4; ++n) {
        if (at < size) {
          schedule_[at + n] = key[at + n];
          continue;
        }
        const uint8_t earlier = schedule_[at - 4 + (n + (turns ? 1 : 0)) % 4];
        schedule_[at + n] = schedule_[at + n - size] ^ (turns && n == 0 ? constant : 0) ^
                            (substitutes ? SUBSTITUTE.of[earlier] : earlier);
      }
      constant = turns && at != 0 ? doubled(constant) : constant;
    }
    uint8_t zeros[BLOCK_BYTES] = {};
    encrypt(zeros);
    hash_key_ = {load<8>(zeros), load<8>(zeros + 8)};
  }

  void encrypt(uint8_t* block) const {
    for (unsigned round = 0; round <= MAX_ROUNDS; ++round) {
      if (round != 0 && round <= rounds_) {
        mix(block, round == rounds_);
      }
      for (unsigned n = 0; n < BLOCK_BYTES; ++n) {
        block[n] ^= round <= rounds_ ? schedule_[round * BLOCK_BYTES + n] : 0;
      }
    }
  }

  const Polynomial& hash_key() const { return hash_key_; }
  bool is_set() const { return rounds_ != 0; }

 private:
  static constexpr unsigned MAX_ROUNDS = 14;

  static void mix(uint8_t* block, bool is_last) {
    uint8_t shifted[BLOCK_BYTES];
    for (unsigned n = 0; n < BLOCK_BYTES; ++n) {
      shifted[n] = SUBSTITUTE.of[block[5 * n % BLOCK_BYTES]];
    }
    for (unsigned n = 0; n < BLOCK_BYTES; ++n) {
      const uint8_t* column = shifted + n / 4 * 4;
      const uint8_t all = column[0] ^ column[1] ^ column[2] ^ column[3];
      block[n] = shifted[n] ^ (is_last ? 0 : all ^ doubled(shifted[n] ^ column[(n + 1) % 4]));
    }
  }

  uint8_t schedule_[(MAX_ROUNDS + 1) * BLOCK_BYTES];
  Polynomial hash_key_;
  unsigned rounds_;
};

// The block's last 32 bits count.
class CounterMode {
 public:
  CounterMode() {
#pragma HLS array_partition variable = nonce_ complete
  }

  void start(const uint8_t* nonce, uint32_t first) {
    copy<NONCE_BYTES>(nonce_, nonce);
    counter_ = first;
  }

  // Changes the first `size` of a flit's bytes.
  void apply(const AesKey& key, uint8_t* bytes, unsigned size) {
    for (unsigned at = 0; at < FLIT_BYTES; at += BLOCK_BYTES) {
      uint8_t block[BLOCK_BYTES];
      stream(key, counter_++, block);
      for (unsigned n = 0; n < BLOCK_BYTES; ++n) {
        bytes[at + n] ^= at + n < size ? block[n] : 0;
      }
    }
  }

  void stream(const AesKey& key, uint32_t counter, uint8_t* block) const {
    copy<NONCE_BYTES>(block, nonce_);
    store<4>(block + NONCE_BYTES, counter);
    key.encrypt(block);
  }

 private:
  uint8_t nonce_[NONCE_BYTES];
  uint32_t counter_;
};

// Each piece is a flit's bytes, and only the last of the extra data and of the text may be short.
class Gcm {
 public:
  void start(const uint8_t* nonce) {
    counter_.start(nonce, 2);
    sum_ = {};
    extra_bytes_ = text_bytes_ = 0;
  }

  void authenticate(const AesKey& key, const uint8_t* bytes, unsigned size) {
    absorb(key, bytes, size);
    extra_bytes_ += size;
  }

  void apply(const AesKey& key, uint8_t* bytes, unsigned size, bool decrypts) {
    uint8_t sealed[FLIT_BYTES];
    copy<FLIT_BYTES>(sealed, bytes);
    counter_.apply(key, bytes, size);
    if (!decrypts) {
      copy<FLIT_BYTES>(sealed, bytes);
    }
    absorb(key, sealed, size);
    text_bytes_ += size;
  }

  void finish(const AesKey& key, uint8_t* tag) const {
    const Polynomial sum =
        Polynomial{sum_.high ^ 8 * extra_bytes_, sum_.low ^ 8 * text_bytes_}.times(key.hash_key());
    counter_.stream(key, 1, tag);
    store<8>(tag, load<8>(tag) ^ sum.high);
    store<8>(tag + 8, load<8>(tag + 8) ^ sum.low);
  }

 private:
  void absorb(const AesKey& key, const uint8_t* bytes, unsigned size) {
    for (unsigned at = 0; at < FLIT_BYTES; at += BLOCK_BYTES) {
      uint8_t block[BLOCK_BYTES];
      for (unsigned n = 0; n < BLOCK_BYTES; ++n) {
        block[n] = at + n < size ? bytes[at + n] : 0;
      }
      if (at < size) {
        const Polynomial added{sum_.high ^ load<8>(block), sum_.low ^ load<8>(block + 8)};
        sum_ = added.times(key.hash_key());
      }
    }
  }

  CounterMode counter_;
  Polynomial sum_;
  uint32_t extra_bytes_;
  uint32_t text_bytes_;
};

}  // namespace elements
