#include "endpoint/cookies.hpp"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <stdexcept>

#include "base/token_bucket.hpp"

namespace p4chain::endpoint {
namespace {

using SipKey = std::array<uint8_t, 16>;

constexpr uint64_t COOKIE_PERIOD = 64 * SECOND;
// Three bits for the MSS, four for the scale, and one each for SACK and ECN.
constexpr unsigned COOKIE_BITS = 9;
constexpr uint32_t COOKIE_MASK = (1U << COOKIE_BITS) - 1;
constexpr std::array<uint16_t, 8> COOKIE_SIZES{88, 536, 1220, 1300, 1380, 1440, 1460, 8940};

constinit std::atomic<uint64_t> latest_cookie_period = 0;

const SipKey& random_key() {
  static const SipKey key = [] {
    SipKey bytes{};
    if (RAND_bytes(bytes.data(), bytes.size()) != 1) {
      throw std::runtime_error("there are no random numbers");
    }
    return bytes;
  }();
  return key;
}

EVP_MAC_CTX* siphash() {
  static EVP_MAC* const kind = EVP_MAC_fetch(nullptr, "SIPHASH", nullptr);
  thread_local const std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> own(
      kind != nullptr ? EVP_MAC_CTX_new(kind) : nullptr, EVP_MAC_CTX_free);
  return own.get();
}

}  // namespace

uint64_t Secrets::hash(uint64_t more) const {
  const std::array<uint64_t, 6> words{ends_.src.high,
                                      ends_.src.low,
                                      ends_.dst.high,
                                      ends_.dst.low,
                                      uint64_t{ends_.src_port} << 16U | ends_.dst_port,
                                      more};
  const SipKey key = is_replay_ ? SipKey{} : random_key();
  std::array<uint8_t, 16> digest{};
  size_t size = 0;
  EVP_MAC_CTX* mac = siphash();
  if (mac == nullptr || EVP_MAC_init(mac, key.data(), key.size(), nullptr) != 1 ||
      EVP_MAC_update(mac, reinterpret_cast<const uint8_t*>(words.data()), sizeof words) != 1 ||
      EVP_MAC_final(mac, digest.data(), &size, digest.size()) != 1) {
    throw std::runtime_error("OpenSSL has no SipHash");
  }
  return load<8>(digest.data());
}

uint32_t Secrets::signed_bits(uint32_t bits, uint32_t peer_start, uint64_t period) const {
  const uint64_t rest = (period << COOKIE_BITS | bits) << 32U | peer_start;
  return (static_cast<uint32_t>(hash(rest)) & ~COOKIE_MASK) | bits;
}

uint32_t Secrets::bake(const Cookie& cookie, uint32_t peer_start, uint64_t now) const {
  const auto* above =
      std::upper_bound(COOKIE_SIZES.begin() + 1, COOKIE_SIZES.end(), cookie.offer.mss);
  const auto size = static_cast<uint32_t>(above - COOKIE_SIZES.begin() - 1);
  const uint32_t bits = size | (cookie.offer.scale + 1U) << 3U |
                        unsigned{cookie.offer.allows_sack} << 7U |
                        unsigned{cookie.asks_for_ecn} << 8U;
  const uint64_t period = now / COOKIE_PERIOD;
  if (latest_cookie_period.load(std::memory_order_relaxed) != period + 1) {
    latest_cookie_period.store(period + 1, std::memory_order_relaxed);
  }
  return signed_bits(bits, peer_start, period);
}

std::optional<Cookie> Secrets::taste(uint32_t own_start, uint32_t peer_start, uint64_t now) const {
  const uint32_t bits = own_start & COOKIE_MASK;
  const uint64_t period = now / COOKIE_PERIOD;
  if (own_start != signed_bits(bits, peer_start, period) &&
      own_start != signed_bits(bits, peer_start, period - 1)) {
    return std::nullopt;
  }
  return Cookie{.offer = {.mss = COOKIE_SIZES[bits % 8],
                          .scale = static_cast<int8_t>((bits >> 3U & 15U) - 1),
                          .allows_sack = (bits >> 7U & 1U) != 0},
                .asks_for_ecn = (bits >> 8U) != 0};
}

bool Secrets::are_cookies_out(uint64_t now) {
  const uint64_t latest = latest_cookie_period.load(std::memory_order_relaxed);
  return latest != 0 && (now / COOKIE_PERIOD) + 1 - latest <= 1;
}

}  // namespace p4chain::endpoint
