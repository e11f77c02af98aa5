#include "functions/replace/replacer.hpp"
#include "functions/streaming.hpp"
#include "p4chain/functions/replace/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_replace(const FunctionSetup& setup) {
  const auto settings = parsed<proto::replace::Settings>(setup.settings);
  auto parts = each_of(settings.parts(), [](const auto& part) {
    return stream::Replace::Part{
        .text = part.text(),
        .group = part.has_group() ? std::optional<size_t>(part.group()) : std::nullopt};
  });
  return std::make_unique<Streaming>(
      settings.stream(),
      settings.has_regex_flags()
          ? std::make_shared<stream::Replace>(
                stream::Regex(settings.find(), settings.regex_flags(), true), std::move(parts),
                settings.window())
          : std::make_shared<stream::Replace>(settings.find(), parts.at(0).text));
}

}  // namespace p4chain
