// One TLS connection over a Socket.
#pragma once

#include <openssl/ssl.h>

#include "endpoint/proxy.hpp"

namespace p4chain::endpoint {

template <auto Free>
struct Freeing {
  void operator()(auto* object) const { Free(object); }
};

class TlsSession {
 public:
  TlsSession(ProxyStage& stage, SSL_CTX* context, Socket& cipher);

  [[nodiscard]] SSL* ssl() const { return ssl_.get(); }
  // Gives whether it succeeded.
  Task<bool> shake_hands();
  // Until both directions have ended, or one has failed.
  Task<> carry(Socket& plain);

 private:
  [[nodiscard]] bool can_decrypt(const Socket& plain) const;
  [[nodiscard]] bool can_encrypt(const Socket& plain) const;
  // These two give whether all is well.
  bool decrypt(Socket& plain);
  bool encrypt(Socket& plain);
  // Of the direction that it decrypts, or the other.
  [[nodiscard]] bool& is_cut(bool incoming) const;

  ProxyStage& stage_;
  Socket& cipher_;
  stream::Charge charge_;
  std::unique_ptr<SSL, Freeing<SSL_free>> ssl_;
  bool has_read_all_ = false;
  bool has_written_all_ = false;
};

}  // namespace p4chain::endpoint
