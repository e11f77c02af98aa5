#include <unordered_map>

#include "functions/streaming.hpp"
#include "p4chain/functions/http/settings.pb.h"
#include "packet/messages.hpp"
#include "stream/http/negotiation.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Http final : public stream::HttpFunction {
 public:
  using Settings = proto::http::Settings;

  explicit Http(const Settings& settings)
      : status_(settings.status()),
        message_(settings.message()),
        edits_{edits_from(settings.request()), edits_from(settings.response())},
        passes_unreadable_(settings.passes_unreadable()) {
    for (const Settings::Block& block : settings.blocked()) {
      blocked_[block.domain()] = {block.path_starts().begin(), block.path_starts().end()};
    }
  }

  std::optional<std::string> on_head(stream::Head& head) const override {
    if (head.is_request && !blocked_.empty()) {
      // A server may go by either, if the target names a host too.
      const std::string path = head.normal_target();
      if (blocks(stream::host_of(head.authority()), path) ||
          blocks(stream::host_of(head.get("Host").value_or("")), path)) {
        return stream::response_text(status_, message_, head.method != "HEAD");
      }
    }
    if (!passes_unreadable_) {
      std::vector<stream::Field> changes;
      keep_to_http1(head, changes);
      head.change(changes);
    }
    if (!head.is_request && head.status < 200) {
      return std::nullopt;
    }
    const Edits& edits = edits_[head.is_request ? 0 : 1];
    for (const std::string& name : edits.removed) {
      head.remove(name);
    }
    for (const auto& [name, value] : edits.set) {
      head.set(name, value);
    }
    for (const auto& [name, value] : edits.added) {
      head.add(name, value);
    }
    return std::nullopt;
  }

  [[nodiscard]] bool admits_server(std::string_view name) const override {
    return !blocks(name, "");
  }

  [[nodiscard]] bool needs_http1() const override {
    return !blocked_.empty() && !passes_unreadable_;
  }

 private:
  using Fields = std::vector<std::pair<std::string, std::string>>;

  struct Edits {
    std::vector<std::string> removed;
    Fields set;
    Fields added;
  };

  static Edits edits_from(const Settings::Edits& edits) {
    const auto field_from = [](const Settings::Field& own) {
      return std::pair(own.name(), own.value());
    };
    return {.removed = {edits.removed().begin(), edits.removed().end()},
            .set = each_of(edits.set(), field_from),
            .added = each_of(edits.added(), field_from)};
  }

  [[nodiscard]] bool blocks(std::string_view host, std::string_view path) const {
    for (;; host.remove_prefix(std::min(host.find('.'), host.size() - 1) + 1)) {
      const auto entry = blocked_.find(std::string(host));
      if (entry != blocked_.end() &&
          std::ranges::any_of(entry->second,
                              [&](const std::string& start) { return path.starts_with(start); })) {
        return true;
      }
      if (host.empty()) {
        return false;
      }
    }
  }

  // For a domain, or for "" as any host: the starts of paths, or "" for all.
  std::unordered_map<std::string, std::vector<std::string>> blocked_;
  std::string status_;
  std::string message_;
  std::array<Edits, 2> edits_;
  bool passes_unreadable_;
};

}  // namespace

std::unique_ptr<Function> make_http(const FunctionSetup& setup) {
  const auto settings = parsed<Http::Settings>(setup.settings);
  return std::make_unique<Streaming>(settings.stream(), std::make_shared<Http>(settings));
}

}  // namespace p4chain
