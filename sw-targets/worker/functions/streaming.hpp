// What the functions that work on streams have in common.
#pragma once

#include "stream/stage.hpp"
#include "worker/function.hpp"
#include "worker/json_values.hpp"

namespace p4chain {

class Streaming : public Function {
 public:
  Streaming(const Json& options, std::shared_ptr<const stream::StreamFunction> function,
            Drop reason = Drop::stream, bool is_pinned = false);
  Streaming(const Json& options, std::shared_ptr<const stream::HttpFunction> function);
  Streaming(const Json& options, std::shared_ptr<const endpoint::Service> service);

  Drop visit(Visit& /*visit*/) override { return Drop::none; }
  [[nodiscard]] stream::Use stream_use(uint32_t rule) const override;

 private:
  explicit Streaming(const Json& options);

  stream::Use use_;
  std::vector<stream::Level> levels_;  // by case
};

}  // namespace p4chain
