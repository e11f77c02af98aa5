#include "functions/cache/service.hpp"
#include "functions/streaming.hpp"
#include "p4chain/functions/cache/settings.pb.h"
#include "packet/messages.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Caching final : public Streaming {
 public:
  Caching(const proto::Stream& settings, const std::shared_ptr<const endpoint::Cache>& cache)
      : Streaming(settings, cache), store_(cache->store) {}

  std::optional<std::string> consult(std::string_view asked, uint64_t /*now*/) override {
    using endpoint::Store;
    const auto question = parsed<proto::cache::Question>(asked);
    proto::cache::Answer answer;
    if (question.has_purge()) {
      const auto& purge = question.purge();
      const std::string url = endpoint::url_key(purge.host(), purge.target());
      answer.set_purged(store_.purge(purge.host().empty() ? "" : url, purge.is_prefix()));
    } else {
      const Store::Figures figures = store_.figures();
      answer.set_entries(figures.entries);
      answer.set_bytes(figures.bytes);
      answer.set_evictions(figures.evictions);
      answer.set_hits(figures.outcomes[Store::HIT]);
      answer.set_misses(figures.outcomes[Store::MISS]);
      answer.set_revalidated(figures.outcomes[Store::REVALIDATED]);
      answer.set_bypassed(figures.outcomes[Store::BYPASSED]);
    }
    return answer.SerializeAsString();
  }

 private:
  endpoint::Store& store_;
};

}  // namespace

std::unique_ptr<Function> make_cache(const FunctionSetup& setup) {
  const auto settings = parsed<proto::cache::Settings>(setup.settings);
  return std::make_unique<Caching>(
      settings.stream(), std::make_shared<endpoint::Cache>(settings.memory(), settings.largest()));
}

}  // namespace p4chain
