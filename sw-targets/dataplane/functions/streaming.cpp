#include "functions/streaming.hpp"

#include "endpoint/cookies.hpp"
#include "p4chain/proto/functions.pb.h"
#include "packet/messages.hpp"
#include "stream/http/negotiation.hpp"
#include "stream/quic.hpp"

namespace p4chain {
namespace {

// Gives each body to a function that knows nothing of HTTP.
class OnBodies final : public stream::HttpFunction {
 public:
  OnBodies(std::shared_ptr<const stream::StreamFunction> function, uint8_t directions,
           bool chunks_uploads)
      : function_(std::move(function)), directions_(directions), chunks_uploads_(chunks_uploads) {}

  std::optional<std::string> on_head(stream::Head& head) const override {
    std::vector<stream::Field> changes;
    keep_to_http1(head, changes);
    head.change(changes);
    return std::nullopt;
  }

  [[nodiscard]] bool edits_bodies(stream::Direction direction) const override {
    return (directions_ >> direction & 1U) != 0;
  }

  [[nodiscard]] bool may_chunk_requests() const override { return chunks_uploads_; }

  [[nodiscard]] std::unique_ptr<stream::Handler> open_body(
      const stream::Connection& connection) const override {
    return function_->open(connection);
  }

 private:
  std::shared_ptr<const stream::StreamFunction> function_;
  uint8_t directions_;
  bool chunks_uploads_;
};

}  // namespace

Streaming::Streaming(const proto::Stream& settings) : quic_cases_(settings.quic_cases()) {
  levels_ =
      each_of(settings.levels(), [](uint32_t level) { return static_cast<stream::Level>(level); });
  use_.directions = Narrowed{settings.directions()};
  use_.label = std::make_shared<const std::string>(settings.label());
}

Streaming::Streaming(const proto::Stream& settings,
                     std::shared_ptr<const stream::StreamFunction> function, Drop reason,
                     bool is_pinned)
    : Streaming(settings) {
  use_.is_pinned = is_pinned;
  use_.reason = reason;
  if (settings.on_bodies()) {
    use_.http =
        std::make_shared<OnBodies>(std::move(function), use_.directions, settings.chunks_uploads());
  } else {
    use_.bytes = std::move(function);
  }
}

Streaming::Streaming(const proto::Stream& settings,
                     std::shared_ptr<const stream::HttpFunction> function)
    : Streaming(settings) {
  use_.http = std::move(function);
}

Streaming::Streaming(const proto::Stream& settings,
                     std::shared_ptr<const endpoint::Service> service)
    : Streaming(settings) {
  use_.service = std::move(service);
  std::ignore = endpoint::Secrets({}, false).hash();  // so that it fails now, if at all
}

// Away from QUIC's own port, a session that begins with a shorter datagram is spared the streams.
Drop Streaming::visit(Visit& visit) {
  if (visit.rule + 1 == quic_cases_ && visit.flow->dst_port != stream::QUIC_PORT &&
      visit.ip_size < stream::SMALLEST_QUIC_INITIAL) {
    visit.rule = static_cast<uint32_t>(levels_.size());
  }
  return Drop::none;
}

bool Streaming::readmit(Visit& visit, const Ends& /*leaving*/) {
  return this->visit(visit) == Drop::none;
}

stream::Use Streaming::stream_use(uint32_t rule) const {
  stream::Use use = use_;
  use.level = levels_[rule];
  if (rule < quic_cases_) {
    use.bytes = std::make_shared<stream::QuicRefusal>(rule + 1 < quic_cases_ ? use.bytes : nullptr);
    use.http = nullptr;
  }
  return use;
}

}  // namespace p4chain
