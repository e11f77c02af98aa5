#include "worker/functions/streaming.hpp"

#include "endpoint/cookies.hpp"

namespace p4chain {
namespace {

// Gives each body to a function that knows nothing of HTTP.
class OnBodies final : public stream::HttpFunction {
 public:
  OnBodies(std::shared_ptr<const stream::StreamFunction> function, uint8_t directions)
      : function_(std::move(function)), directions_(directions) {}

  // A server should choose no coding that would hide the body.
  std::optional<std::string> on_head(stream::Head& head) const override {
    const std::optional<std::string> accepted = head.get("Accept-Encoding");
    if (!head.is_request || !accepted || !works_on(stream::TO_CLIENT)) {
      return std::nullopt;
    }
    std::string kept;
    bool has_others = false;
    for (const std::string& item : stream::tokens_of(*accepted)) {
      const std::string name = item.substr(0, item.find_first_of("; \t"));
      const bool is_readable = name == "gzip" || name == "deflate" || name == "identity";
      kept += is_readable ? (kept.empty() ? "" : ", ") + item : "";
      has_others |= !is_readable;
    }
    if (has_others) {
      head.set("Accept-Encoding", kept.empty() ? "identity" : kept);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::unique_ptr<stream::Handler> open_body(
      const stream::Connection& connection, stream::Direction direction) const override {
    return works_on(direction) ? function_->open(connection) : nullptr;
  }

 private:
  [[nodiscard]] bool works_on(stream::Direction direction) const {
    return (directions_ >> direction & 1U) != 0;
  }

  std::shared_ptr<const stream::StreamFunction> function_;
  uint8_t directions_;
};

}  // namespace

Streaming::Streaming(const Json& options) {
  options.at("levels").get_to(levels_);
  use_.directions = options.at("directions");
  use_.label = std::make_shared<const std::string>(options.at("label").dump());
}

Streaming::Streaming(const Json& options, std::shared_ptr<const stream::StreamFunction> function,
                     Drop reason, bool is_pinned)
    : Streaming(options) {
  use_.is_pinned = is_pinned;
  use_.reason = reason;
  if (options.at("on_bodies")) {
    use_.http = std::make_shared<OnBodies>(std::move(function), use_.directions);
  } else {
    use_.bytes = std::move(function);
  }
}

Streaming::Streaming(const Json& options, std::shared_ptr<const stream::HttpFunction> function)
    : Streaming(options) {
  use_.http = std::move(function);
}

Streaming::Streaming(const Json& options, std::shared_ptr<const endpoint::Service> service)
    : Streaming(options) {
  use_.service = std::move(service);
  std::ignore = endpoint::Secrets({}, false).hash();  // so that it fails now, if at all
}

stream::Use Streaming::stream_use(uint32_t rule) const {
  stream::Use use = use_;
  use.level = levels_[rule];
  return use;
}

}  // namespace p4chain
