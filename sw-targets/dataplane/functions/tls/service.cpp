#include "functions/tls/service.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <stdexcept>

#include "functions/tls/tls_session.hpp"
#include "stream/http/client_hello.hpp"

namespace p4chain::endpoint {
namespace {

using TlsContext = std::unique_ptr<SSL_CTX, Freeing<SSL_CTX_free>>;
using Certificate = std::unique_ptr<X509, Freeing<X509_free>>;

constexpr std::string_view HTTP_PROTOCOL = "\x08http/1.1";
constexpr std::string_view UNRECOGNIZED_NAME("\x15\x03\x03\x00\x02\x02\x70", 7);
constexpr size_t LONGEST_HELLO = 32 << 10;
constexpr auto HELLO_TIME = std::chrono::seconds(30);

std::string latest_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return reason != nullptr ? reason : "the connection ended";
}

void insist(bool is_done) {
  if (!is_done) {
    throw std::invalid_argument("OpenSSL refuses a certificate or key: " + latest_error());
  }
}

const uint8_t* octets(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

auto reader_of(const std::string& pem) {
  return std::unique_ptr<BIO, Freeing<BIO_free>>(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

std::vector<Certificate> certificates_in(const std::string& pem) {
  std::vector<Certificate> all;
  for (const auto reader = reader_of(pem);
       X509* next = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr);) {
    all.emplace_back(next);
  }
  insist(!all.empty());
  return all;
}

// Sessions are resumed by tickets alone, which take no memory here.
TlsContext new_context(const SSL_METHOD* method) {
  TlsContext context(SSL_CTX_new(method));
  insist(context && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1 &&
         SSL_CTX_set_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20") == 1);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

// The functions after `tls` cannot read HTTP/2.
int choose_protocol(SSL* /*ssl*/, const uint8_t** chosen, uint8_t* size, const uint8_t* offered,
                    unsigned offered_size, void* /*unused*/) {
  const int found =
      SSL_select_next_proto(const_cast<uint8_t**>(chosen), size, octets(HTTP_PROTOCOL),
                            HTTP_PROTOCOL.size(), offered, offered_size);
  return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

TlsContext server_context(const TlsSettings::Identity& identity) {
  TlsContext context = new_context(TLS_server_method());
  const std::vector<Certificate> chain = certificates_in(identity.certificates);
  const std::unique_ptr<EVP_PKEY, Freeing<EVP_PKEY_free>> key(
      PEM_read_bio_PrivateKey(reader_of(identity.key).get(), nullptr, nullptr, nullptr));
  insist(key && SSL_CTX_use_certificate(context.get(), chain[0].get()) == 1 &&
         SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1);
  for (const Certificate& voucher : std::span(chain).subspan(1)) {
    insist(SSL_CTX_add1_chain_cert(context.get(), voucher.get()) == 1);
  }
  SSL_CTX_set_alpn_select_cb(context.get(), choose_protocol, nullptr);
  return context;
}

// RFC 6066 forbids one as a name, but some clients send it.
bool is_address(const std::string& name) {
  return std::unique_ptr<ASN1_OCTET_STRING, Freeing<ASN1_OCTET_STRING_free>>(
             a2i_IPADDRESS(name.c_str())) != nullptr;
}

size_t address_size(const Connection& connection) { return connection.is_ipv6 ? 16 : 4; }

// The session's last stage.
class Encrypter final : public Service {
 public:
  explicit Encrypter(const TlsSettings& settings)
      : context_(new_context(TLS_client_method())), server_name_(settings.server_name) {
    SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
    if (settings.authorities.empty()) {
      insist(SSL_CTX_set_default_verify_paths(context_.get()) == 1);
      return;
    }
    X509_STORE* store = SSL_CTX_get_cert_store(context_.get());
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (const Certificate& authority : certificates_in(settings.authorities)) {
      insist(X509_STORE_add_cert(store, authority.get()) == 1);
    }
  }

  Task<> serve(Call& call) const override {
    ProxyStage& stage = stage_of(call);
    Socket server = co_await call.connect();
    if (!server) {
      co_return;
    }
    TlsSession session(stage, context_.get(), server);
    ask_for_server(stage, session.ssl());
    const bool is_secure = co_await session.shake_hands();
    if (!is_secure) {
      const long verdict = SSL_get_verify_result(session.ssl());
      stage.alert(
          "no TLS with the server: " +
              (verdict == X509_V_OK ? latest_error() : X509_verify_cert_error_string(verdict)),
          stream::Alert::BLOCKED);
      co_return;
    }
    Socket plain = co_await call.accept();
    co_await session.carry(plain);
  }

 private:
  void ask_for_server(ProxyStage& stage, SSL* ssl) const {
    const Decryption& client = *stage.proxy.decryption;
    const std::string& name = server_name_.empty() ? client.server_name : server_name_;
    const Connection connection = stage.connection();
    insist(name.empty()
               ? X509_VERIFY_PARAM_set1_ip(SSL_get0_param(ssl), connection.server.address.data(),
                                           address_size(connection)) == 1
               : SSL_set1_host(ssl, name.c_str()) == 1 &&
                     SSL_set_tlsext_host_name(ssl, name.c_str()) == 1);
    if (client.has_protocol) {
      SSL_set_alpn_protos(ssl, octets(HTTP_PROTOCOL), HTTP_PROTOCOL.size());
    }
    SSL_set_connect_state(ssl);
  }

  TlsContext context_;
  std::string server_name_;
};

// Gives nothing if the client does not begin with a whole hello. It consumes no byte.
Task<std::optional<std::string>> name_asked_by(Socket& client) {
  client.expire_in(HELLO_TIME);
  // It is read anew only as often as a record is whole.
  for (size_t end = 0; end < LONGEST_HELLO;) {
    bool has_come = co_await client.readable(end + 1);
    if (!has_come || client.piece(end)[0] != stream::TLS_HANDSHAKE) {
      break;
    }
    has_come = co_await client.readable(end + 5);
    if (has_come) {
      end += 5 + (static_cast<uint8_t>(client.piece(end + 3)[0]) << 8U) +
             static_cast<uint8_t>(client.piece(end + 4)[0]);
      has_come = end <= LONGEST_HELLO;
    }
    if (has_come) {
      has_come = co_await client.readable(end);
    }
    if (!has_come) {
      break;
    }
    if (std::optional<std::string> name = stream::server_name_in(client.copy(end))) {
      co_return name;
    }
  }
  co_return std::nullopt;
}

class Decrypter final : public Service {
 public:
  explicit Decrypter(const TlsSettings& settings)
      : encrypter_(settings.encrypts ? std::make_shared<Encrypter>(settings) : nullptr),
        passes_others_(settings.passes_others) {
    std::ranges::transform(settings.identities, std::back_inserter(contexts_), server_context);
  }

  Task<> serve(Call& call) const override {
    ProxyStage& stage = stage_of(call);
    Socket client = co_await call.accept();
    std::optional<std::string> name = co_await name_asked_by(client);
    client.expire_never();
    if (name && is_address(*name)) {
      name->clear();
    }
    if (SSL_CTX* context = name ? context_for(*name, call.connection()) : nullptr) {
      co_await decrypt(stage, client, context, name.value_or(""));
    } else if (passes_others_ && client.size() != 0) {
      Socket server = co_await call.connect();
      co_await call.relay(client, server);
    } else if (name) {
      stage.alert("no certificate for " + *name, stream::Alert::BLOCKED);
      co_await client.write(UNRECOGNIZED_NAME);
    }
  }

 private:
  Task<> decrypt(ProxyStage& stage, Socket& client, SSL_CTX* context,
                 const std::string& name) const {
    stage.proxy.decryption = std::make_unique<Decryption>();
    TlsSession session(stage, context, client);
    SSL_set_accept_state(session.ssl());
    const bool is_secure = co_await session.shake_hands();
    if (!is_secure) {
      co_return;
    }
    const uint8_t* protocol = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(session.ssl(), &protocol, &size);
    stage.proxy.decryption->server_name = stream::lowered(name);
    stage.proxy.decryption->has_protocol = size != 0;
    if (encrypter_) {
      stream::Use last = stage.proxy.use(stage.author);
      last.service = encrypter_;
      stage.proxy.add(std::move(last));
    }
    Socket plain = co_await stage.connect();
    co_await session.carry(plain);
  }

  [[nodiscard]] SSL_CTX* context_for(const std::string& name, const Connection& connection) const {
    // OpenSSL takes a leading dot for any subdomain, and passes over a last zero.
    if (name.starts_with('.') || name.find('\0') != std::string::npos) {
      return nullptr;
    }
    for (const unsigned flags :
         {X509_CHECK_FLAG_NO_WILDCARDS, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS}) {
      for (const TlsContext& context : contexts_) {
        X509* own = SSL_CTX_get0_certificate(context.get());
        if ((name.empty()
                 ? X509_check_ip(own, connection.server.address.data(), address_size(connection), 0)
                 : X509_check_host(own, name.data(), name.size(), flags, nullptr)) == 1) {
          return context.get();
        }
      }
    }
    return name.empty() && !passes_others_ ? contexts_.at(0).get() : nullptr;
  }

  std::vector<TlsContext> contexts_;
  std::shared_ptr<const Service> encrypter_;
  bool passes_others_;
};

}  // namespace

std::shared_ptr<const Service> make_tls_service(const TlsSettings& settings) {
  return std::make_shared<Decrypter>(settings);
}

}  // namespace p4chain::endpoint
