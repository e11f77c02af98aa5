#include "stream/http/negotiation.hpp"

#include <algorithm>

namespace p4chain::stream {
namespace {

// What is left of a field's list. Gives nothing if it loses no item.
std::optional<std::string> list_without(const Head& head, std::string_view name,
                                        const auto& is_unwanted) {
  std::vector<std::string> items = tokens_of(head.get(name).value_or(""));
  if (std::erase_if(items, is_unwanted) == 0) {
    return std::nullopt;
  }
  std::string kept;
  for (const std::string& item : items) {
    kept.append(kept.empty() ? "" : ", ").append(item);
  }
  return kept;
}

}  // namespace

bool names_http2(std::string_view protocol) {
  return protocol.starts_with("h2") || protocol.starts_with("http/2");
}

void keep_to_http1(const Head& head, std::vector<Field>& changes) {
  if (!head.is_request) {
    if (head.get("Alt-Svc")) {
      changes.push_back({.name = "Alt-Svc", .value = ""});
    }
    return;
  }
  const std::optional<std::string> others = list_without(head, "Upgrade", names_http2);
  if (!others) {
    return;
  }
  changes.push_back({.name = "Upgrade", .value = *others});
  changes.push_back({.name = "HTTP2-Settings", .value = ""});
  const auto is_gone = [&](std::string_view name) {
    return name == "http2-settings" || (name == "upgrade" && others->empty());
  };
  if (const std::optional<std::string> kept = list_without(head, "Connection", is_gone)) {
    changes.push_back({.name = "Connection", .value = *kept});
  }
}

void keep_to_known_codings(const Head& head, std::vector<Field>& changes) {
  const auto is_unknown = [](std::string_view item) {
    const std::string_view name = item.substr(0, item.find_first_of("; \t"));
    return name != "gzip" && name != "deflate" && name != "identity";
  };
  if (const auto kept = list_without(head, "Accept-Encoding", is_unknown);
      kept && head.is_request) {
    changes.push_back({.name = "Accept-Encoding", .value = kept->empty() ? "identity" : *kept});
  }
}

}  // namespace p4chain::stream
