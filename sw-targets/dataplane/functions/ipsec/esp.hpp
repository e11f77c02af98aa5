// One direction of an ESP tunnel (RFC 4303), with OpenSSL. All cores share it.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "functions/ipsec/sequence_numbers.hpp"
#include "p4chain/orders.hpp"
#include "packet/flow.hpp"

namespace p4chain {

class Association {
 public:
  const elements::EspKeys keys;
  const uint64_t identity;
  const uint32_t spi;
  const uint8_t suite;
  const std::shared_ptr<SequenceNumbers> numbers;

  Association(const elements::EspKeys& given_keys, uint64_t given_identity, uint32_t given_spi,
              uint8_t given_suite, std::shared_ptr<SequenceNumbers> given_numbers, unsigned cores);
  Association(const Association&) = delete;
  Association& operator=(const Association&) = delete;
  ~Association();

  // An IV must never come twice under a key, even if the record of its numbers is lost.
  [[nodiscard]] uint64_t random_iv() const { return random_iv_; }

  // `esp` runs from the SPI to the end of the ICV. Both work in place.
  void encrypt(unsigned core, std::span<uint8_t> esp);
  Drop decrypt(unsigned core, std::span<uint8_t> esp, bool has_window, bool is_live);

 private:
  struct Engine;

  // Gives whether the ICV is right, if it decrypts.
  bool transform(unsigned core, std::span<uint8_t> esp, bool encrypts);

  std::vector<Engine> engines_;
  uint64_t random_iv_;
  std::mutex window_mutex_;
  elements::ReplayWindow window_{};
};

}  // namespace p4chain
