#include "base/hex.hpp"
#include "functions/replace/replacer.hpp"
#include "functions/streaming.hpp"
#include "worker/function.hpp"

namespace p4chain {

std::unique_ptr<Function> make_replace(const FunctionSetup& setup) {
  const Json& options = setup.options;
  std::string find = stream::bytes_from_hex(options.at("find").get<std::string>());
  std::vector<stream::Replace::Part> parts;
  for (const Json& part : options.at("parts")) {
    parts.push_back(
        {.text = stream::bytes_from_hex(part.at(0).get<std::string>()),
         .group = part.at(1).is_null() ? std::nullopt : std::optional(part.at(1).get<size_t>())});
  }
  const Json& flags = options.at("regex_flags");
  return std::make_unique<Streaming>(
      options, flags.is_null()
                   ? std::make_shared<stream::Replace>(std::move(find), parts.at(0).text)
                   : std::make_shared<stream::Replace>(stream::Regex(find, flags, true),
                                                       std::move(parts), options.at("window")));
}

}  // namespace p4chain
