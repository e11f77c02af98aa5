// What the functions that work on streams have in common.
#pragma once

#include "stream/stage.hpp"
#include "worker/function.hpp"

namespace p4chain::proto {
class Stream;
}

namespace p4chain {

class Streaming : public StreamProcessor {
 public:
  Streaming(const proto::Stream& settings, std::shared_ptr<const stream::StreamFunction> function,
            Drop reason = Drop::stream, bool is_pinned = false);
  Streaming(const proto::Stream& settings, std::shared_ptr<const stream::HttpFunction> function);
  Streaming(const proto::Stream& settings, std::shared_ptr<const endpoint::Service> service);

  Drop visit(Visit& visit) override;
  bool readmit(Visit& visit, const Ends& leaving) override;
  [[nodiscard]] stream::Use stream_use(uint32_t rule) const override;

 private:
  explicit Streaming(const proto::Stream& settings);

  stream::Use use_;
  std::vector<stream::Level> levels_;  // by case, but for the last one, which skips the function
  uint32_t quic_cases_;  // so many first cases refuse QUIC, and the last of them does nothing else
};

}  // namespace p4chain
