// What EspIn and EspOut share: their keys, and the work on one packet's text.
#pragma once

#include "p4chain/aes.hpp"
#include "p4chain/orders.hpp"
#include "p4chain/sha.hpp"

namespace elements {

constexpr uint8_t NEXT_IPV4 = 4;
constexpr uint8_t NEXT_IPV6 = 41;

struct Secrets {
  AesKey cipher;
  DigestKey integrity;
  uint8_t salt[4];
  uint8_t suite;
};

// A new association takes the place of the one that the same packets would pick, or else of the
// one that was loaded longest ago.
template <unsigned COUNT, typename State>
class Associations {
 public:
  Association given[COUNT];
  Secrets secrets[COUNT];
  State states[COUNT];

  Associations() {
#pragma HLS array_partition variable = given complete
#pragma HLS aggregate variable = secrets
#pragma HLS array_partition variable = states complete
#pragma HLS array_partition variable = leases_ complete
#pragma HLS aggregate variable = staged_
#pragma HLS array_partition variable = loaded_at_ complete
  }

  bool is_leased(unsigned slot, uint64_t number) const {
    return !given[slot].needs_lease || (number > leases_[slot].from && number <= leases_[slot].to);
  }

  void control(Signal& signal, bool is_inbound) {
    if (signal.command == LEASE) {
      take_lease(signal);
      return;
    }
    if (signal.command == STAGE_KEYS) {
      signal.get(staged_);
    } else if (signal.require(signal.command == ASSOCIATE && AesKey::takes(staged_.cipher_size))) {
      Association association{};
      signal.get(association);
      load_into(slot_for(association, is_inbound), association);
    }
    // The answer must not carry keys back.
    for (uint8_t& byte : signal.data) {
      byte = 0;
    }
  }

 private:
  struct Range {
    uint64_t from;
    uint64_t to;
  };

  // Both give the highest number that has been used.
  static uint64_t go_on(uint64_t& sealed, uint64_t past) {
    return sealed = sealed < past ? past : sealed;
  }
  static uint64_t go_on(const ReplayWindow& window, uint64_t /*past*/) { return window.newest; }

  void take_lease(Signal& signal) {
    Lease lease{};
    signal.get(lease);
    unsigned slot = COUNT;
    for (unsigned n = 0; n < COUNT; ++n) {
      slot = given[n].suite != NO_SUITE && given[n].identity == lease.identity ? n : slot;
    }
    if (signal.require(slot < COUNT)) {
      Range& own = leases_[slot];
      own.from = lease.from > own.to ? lease.from : own.from;
      own.to = lease.to > own.to ? lease.to : own.to;
      lease.used = go_on(states[slot], lease.used > own.from ? lease.used : own.from);
      signal.put(lease);
    }
  }

  unsigned slot_for(const Association& association, bool is_inbound) const {
    unsigned oldest = 0;
    unsigned same = COUNT;
    for (unsigned n = 0; n < COUNT; ++n) {
      const bool is_same = is_inbound ? given[n].spi == association.spi &&
                                            given[n].src == association.src &&
                                            given[n].dst == association.dst
                                      : given[n].name == association.name;
      same = is_same ? n : same;
      oldest = loaded_at_[n] < loaded_at_[oldest] ? n : oldest;
    }
    return same < COUNT ? same : oldest;
  }

  void load_into(unsigned slot, Association association) {
    loaded_at_[slot] = ++loads_;
    if (given[slot].suite != NO_SUITE && given[slot].identity == association.identity) {
      association.first_iv = given[slot].first_iv;
    } else {
      uint8_t key[SHA_BLOCK_BYTES] = {};
      copy<sizeof staged_.integrity>(key, staged_.integrity);
      Secrets& own = secrets[slot];
      own.cipher.set(staged_.cipher, staged_.cipher_size);
      own.integrity.set(association.suite == AES_CTR_SHA256, true, key);
      copy<sizeof own.salt>(own.salt, staged_.salt);
      own.suite = association.suite;
      states[slot] = {};
      leases_[slot] = {};
    }
    given[slot] = association;
    staged_ = {};
  }

  Range leases_[COUNT];
  EspKeys staged_;
  uint64_t loaded_at_[COUNT];
  uint64_t loads_;
};

// RFC 4106 for GCM; RFC 3686 with RFC 2404 or RFC 4868 for the others.
class EspCipher {
 public:
  void start(const Secrets& secrets, const uint8_t* header) {
    uint8_t nonce[NONCE_BYTES];
    copy<4>(nonce, secrets.salt);
    copy<8>(nonce + 4, header + 8);
    if (secrets.suite == AES_GCM) {
      gcm_.start(nonce);
      gcm_.authenticate(secrets.cipher, header, 8);
    } else {
      counter_.start(nonce, 1);
      digest_.start(secrets.integrity);
      digest_.absorb(header, ESP_HEADER_BYTES);
    }
  }

  void apply(const Secrets& secrets, uint8_t* bytes, unsigned size, bool decrypts) {
    if (secrets.suite == AES_GCM) {
      gcm_.apply(secrets.cipher, bytes, size, decrypts);
      return;
    }
    uint8_t sealed[FLIT_BYTES];
    copy<FLIT_BYTES>(sealed, bytes);
    counter_.apply(secrets.cipher, bytes, size);
    if (!decrypts) {
      copy<FLIT_BYTES>(sealed, bytes);
    }
    digest_.absorb(sealed, size);
  }

  // Call it until it gives true.
  bool finish(const Secrets& secrets, uint8_t (&icv)[MAX_DIGEST_BYTES]) {
    if (secrets.suite != AES_GCM) {
      return digest_.finish(secrets.integrity, icv);
    }
    gcm_.finish(secrets.cipher, icv);
    return true;
  }

 private:
  Gcm gcm_;
  CounterMode counter_;
  Digest digest_;
};

}  // namespace elements
