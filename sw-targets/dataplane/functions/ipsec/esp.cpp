#include "functions/ipsec/esp.hpp"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "base/random.hpp"

namespace p4chain {
namespace {

template <typename T, void (*free)(T*)>
using Owned = std::unique_ptr<T, std::integral_constant<void (*)(T*), free>>;

void require(bool has_worked) {
  if (!has_worked) {
    throw std::runtime_error("OpenSSL cannot provide a tunnel's cipher or hash");
  }
}

}  // namespace

struct Association::Engine {
  Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher{EVP_CIPHER_CTX_new()};
  Owned<EVP_MAC_CTX, EVP_MAC_CTX_free> mac;
};

Association::Association(const elements::EspKeys& given_keys, uint64_t given_identity,
                         uint32_t given_spi, uint8_t given_suite,
                         std::shared_ptr<SequenceNumbers> given_numbers, unsigned cores)
    : keys(given_keys),
      identity(given_identity),
      spi(given_spi),
      suite(given_suite),
      numbers(std::move(given_numbers)),
      engines_(cores),
      random_iv_(random_number()) {
  const bool is_gcm = suite == elements::AES_GCM;
  const std::string name =
      "AES-" + std::to_string(8 * keys.cipher_size) + (is_gcm ? "-GCM" : "-CTR");
  const Owned<EVP_CIPHER, EVP_CIPHER_free> cipher(EVP_CIPHER_fetch(nullptr, name.c_str(), nullptr));
  const Owned<EVP_MAC, EVP_MAC_free> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
  require(cipher && hmac);
  std::string digest = suite == elements::AES_CTR_SHA1 ? "SHA1" : "SHA256";
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  for (Engine& engine : engines_) {
    engine.mac.reset(EVP_MAC_CTX_new(hmac.get()));
    require(EVP_EncryptInit_ex2(engine.cipher.get(), cipher.get(), keys.cipher, nullptr, nullptr) ==
                1 &&
            EVP_MAC_init(engine.mac.get(), keys.integrity, sizeof keys.integrity,
                         parameters.data()) == 1);
  }
}

Association::~Association() = default;

bool Association::transform(unsigned core, std::span<uint8_t> esp, bool encrypts) {
  EVP_CIPHER_CTX* cipher = engines_[core].cipher.get();
  const std::span icv = esp.last(elements::icv_bytes(suite));
  const std::span covered = esp.first(esp.size() - icv.size());
  const std::span text = covered.subspan(elements::ESP_HEADER_BYTES);
  std::array<uint8_t, 16> counter{};
  std::copy_n(&esp[8], 8, std::copy_n(keys.salt, sizeof keys.salt, counter.data()));
  counter.back() = 1;
  int size = 0;
  const auto apply = [&] {
    return EVP_CipherUpdate(cipher, text.data(), &size, text.data(),
                            static_cast<int>(text.size())) == 1;
  };
  require(EVP_CipherInit_ex2(cipher, nullptr, nullptr, counter.data(), encrypts, nullptr) == 1);
  if (suite == elements::AES_GCM) {
    const auto move_tag = [&](int way) {
      return EVP_CIPHER_CTX_ctrl(cipher, way, static_cast<int>(icv.size()), icv.data()) == 1;
    };
    return EVP_CipherUpdate(cipher, nullptr, &size, esp.data(), 8) == 1 && apply() &&
           (encrypts || move_tag(EVP_CTRL_AEAD_SET_TAG)) &&
           EVP_CipherFinal_ex(cipher, counter.data(), &size) == 1 &&
           (!encrypts || move_tag(EVP_CTRL_AEAD_GET_TAG));
  }
  EVP_MAC_CTX* mac = engines_[core].mac.get();
  std::array<uint8_t, 32> digest{};
  size_t digest_size = 0;
  require((!encrypts || apply()) && EVP_MAC_init(mac, nullptr, 0, nullptr) == 1 &&
          EVP_MAC_update(mac, covered.data(), covered.size()) == 1 &&
          EVP_MAC_final(mac, digest.data(), &digest_size, digest.size()) == 1);
  if (encrypts) {
    std::copy_n(digest.begin(), icv.size(), icv.begin());
  }
  return encrypts || (CRYPTO_memcmp(digest.data(), icv.data(), icv.size()) == 0 && apply());
}

void Association::encrypt(unsigned core, std::span<uint8_t> esp) {
  require(transform(core, esp, true));
}

Drop Association::decrypt(unsigned core, std::span<uint8_t> esp, bool has_window, bool is_live) {
  const bool is_genuine = transform(core, esp, false);
  const auto number = static_cast<uint32_t>(load<4>(&esp[4]));
  const std::scoped_lock lock(window_mutex_);
  // First, since the floor is known only once a number can be claimed.
  if (has_window && is_genuine && !numbers->claim(number, is_live)) {
    return Drop::ipsec_exhausted;
  }
  if (has_window && (!window_.admits(number) || numbers->is_spent(number))) {
    if (is_genuine && numbers->is_lent(number)) {
      numbers->end_lease();
    }
    return Drop::ipsec_replay;
  }
  if (is_genuine) {
    window_.add(number);
  }
  return is_genuine ? Drop::none : Drop::ipsec_invalid;
}

}  // namespace p4chain
