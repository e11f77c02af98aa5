// The stream functions that one session meets one after another, as any layer runs them.
#pragma once

#include "packet/headers.hpp"
#include "stream/http/layer.hpp"

namespace p4chain::endpoint {
class Service;
}

namespace p4chain::stream {

// A function of the chain as a session uses it. It is one of `bytes`, `http` and `service`.
struct Use {
  std::shared_ptr<const StreamFunction> bytes{};
  std::shared_ptr<const HttpFunction> http{};
  std::shared_ptr<const endpoint::Service> service{};
  Level level = Level::resized;
  uint8_t directions = BOTH_DIRECTIONS;
  Drop reason = Drop::stream;

  bool is_pinned = false;   // its handlers are not movable
  uint64_t memory_key = 0;  // names the function on any server
  Flow flow{};              // the first packet's, at its place
  int32_t function = 0;
  uint32_t rule = 0;
  std::shared_ptr<const std::string> label{};  // JSON that tells where in the chain file it stands
};

class FilterChain {
 public:
  [[nodiscard]] size_t size() const { return uses_.size(); }
  [[nodiscard]] const Use& use(unsigned author) const { return uses_[author]; }
  // For a fate that a function has decided.
  [[nodiscard]] Drop reason() const {
    return context.is_unreadable ? Drop::unreadable : uses_[context.author].reason;
  }

  Context context;

 protected:
  FilterChain(const Limits& limits, std::vector<Use> uses)
      : context{.limits = limits}, uses_(std::move(uses)) {}

  std::vector<Use> uses_;
};

inline constexpr size_t BYTES_PER_FUNCTION = 512;

Connection connection_of(const Flow& flow, bool is_turned);
// Adds the function's handler. `http` is the stack's last, if that is an HTTP layer.
void open_in(Stack& stack, HttpLayer*& http, FilterChain& chain, unsigned author);

}  // namespace p4chain::stream
