#include "functions/tls/tls_session.hpp"

#include <openssl/err.h>

namespace p4chain::endpoint {
namespace {

constexpr size_t RECORD_BYTES = 16 << 10;
// OpenSSL's own, with a record under way.
constexpr size_t BYTES_PER_SESSION = 28 << 10;
constexpr uint64_t HANDSHAKE_TIME = 30 * SECOND;

Pipe& pipe_in(BIO* bio) { return *static_cast<Pipe*>(BIO_get_data(bio)); }

// Writing never waits: the caller has looked for room.
const BIO_METHOD* pipe_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* own = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "pipe");
    BIO_meth_set_write(own, [](BIO* bio, const char* bytes, int size) {
      pipe_in(bio).send({bytes, static_cast<size_t>(size)});
      return size;
    });
    BIO_meth_set_read(own, [](BIO* bio, char* bytes, int most) {
      Rope& in = pipe_in(bio).in;
      const size_t count = std::min<size_t>(in.size(), most);
      in.copy(0, count, bytes);
      in.drop(count);
      BIO_clear_retry_flags(bio);
      if (count == 0) {
        BIO_set_retry_read(bio);
      }
      return count == 0 ? -1 : static_cast<int>(count);
    });
    BIO_meth_set_ctrl(own,
                      [](BIO*, int order, long, void*) { return long{order == BIO_CTRL_FLUSH}; });
    return own;
  }();
  return method;
}

}  // namespace

TlsSession::TlsSession(ProxyStage& stage, SSL_CTX* context, Socket& cipher)
    : stage_(stage),
      cipher_(cipher),
      charge_(stage.proxy.context.account, BYTES_PER_SESSION),
      ssl_(SSL_new(context)) {
  BIO* bio = ssl_ ? BIO_new(pipe_method()) : nullptr;
  if (bio == nullptr) {
    throw std::bad_alloc();
  }
  BIO_set_data(bio, &pipe_of(cipher.channel()));
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl(), bio, bio);
}

bool& TlsSession::is_cut(bool incoming) const {
  const bool is_to_server = incoming == (SSL_is_server(ssl()) != 0);
  return stage_.proxy.decryption->is_cut[is_to_server ? stream::TO_SERVER : stream::TO_CLIENT];
}

Task<bool> TlsSession::shake_hands() {
  cipher_.expire_in(Duration(HANDSHAKE_TIME));
  for (bool has_more = true; has_more; has_more = co_await cipher_.readable()) {
    ERR_clear_error();
    const int result = SSL_do_handshake(ssl());
    if (result == 1 || SSL_get_error(ssl(), result) != SSL_ERROR_WANT_READ) {
      cipher_.expire_never();
      is_cut(true) = false;
      co_return result == 1;
    }
  }
  co_return false;
}

bool TlsSession::can_decrypt(const Socket& plain) const {
  return !has_read_all_ && plain.is_writable() &&
         (cipher_.is_readable() || SSL_pending(ssl()) != 0);
}

bool TlsSession::can_encrypt(const Socket& plain) const {
  return !has_written_all_ && (plain.size() != 0 ? cipher_.is_writable() : plain.has_ended());
}

bool TlsSession::decrypt(Socket& plain) {
  std::array<char, RECORD_BYTES> bytes;
  ERR_clear_error();
  const int count = SSL_read(ssl(), bytes.data(), bytes.size());
  if (count > 0) {
    plain.channel().send({bytes.data(), static_cast<size_t>(count)});
    return true;
  }
  const int error = SSL_get_error(ssl(), count);
  if (error == SSL_ERROR_ZERO_RETURN ||
      (error == SSL_ERROR_WANT_READ && cipher_.channel().has_ended)) {
    is_cut(true) = error != SSL_ERROR_ZERO_RETURN;
    has_read_all_ = true;
    plain.shut();
    return true;
  }
  return error == SSL_ERROR_WANT_READ && !cipher_.is_broken();
}

bool TlsSession::encrypt(Socket& plain) {
  ERR_clear_error();
  if (plain.size() != 0) {
    std::array<char, RECORD_BYTES> bytes;
    const size_t count = std::min(plain.size(), bytes.size());
    pipe_of(plain.channel()).in.copy(0, count, bytes.data());
    plain.consume(count);
    return SSL_write(ssl(), bytes.data(), static_cast<int>(count)) > 0;
  }
  if (!plain.channel().has_ended) {
    return false;
  }
  // Our close_notify would vouch for bytes that the other side may have had cut short.
  if (!is_cut(false)) {
    SSL_shutdown(ssl());
  }
  cipher_.shut();
  has_written_all_ = true;
  return true;
}

Task<> TlsSession::carry(Socket& plain) {
  const auto has_failed = [&] {
    return (has_read_all_ && cipher_.is_broken()) || (has_written_all_ && plain.is_broken());
  };
  bool is_well = true;
  while (is_well && !(has_read_all_ && has_written_all_)) {
    co_await stage_.until([&] { return can_decrypt(plain) || can_encrypt(plain) || has_failed(); });
    is_well = !has_failed() && (!can_decrypt(plain) || decrypt(plain)) &&
              (!can_encrypt(plain) || encrypt(plain));
  }
  if (!is_well) {
    co_await stage_.until([&] { return plain.is_flushed() && cipher_.is_flushed(); },
                          Duration(HANDSHAKE_TIME));
    plain.reset();
    cipher_.reset();
  }
}

}  // namespace p4chain::endpoint
