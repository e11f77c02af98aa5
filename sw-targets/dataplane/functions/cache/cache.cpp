#include "functions/cache/service.hpp"
#include "functions/streaming.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

class Caching final : public Streaming {
 public:
  Caching(const Json& options, const std::shared_ptr<const endpoint::Cache>& cache)
      : Streaming(options, cache), store_(cache->store) {}

  void consult(const Json& question, uint64_t /*now*/, Json& answer) override {
    using endpoint::Store;
    if (const auto purge = question.find("purge"); purge != question.end()) {
      const std::string host = purge->at("host");
      const std::string url = endpoint::url_key(host, purge->at("target").get<std::string>());
      answer["purged"] = store_.purge(host.empty() ? "" : url, purge->at("is_prefix"));
    } else if (question.contains("figures")) {
      const Store::Figures figures = store_.figures();
      answer = {{"entries", figures.entries},
                {"bytes", figures.bytes},
                {"evictions", figures.evictions},
                {"hits", figures.outcomes[Store::HIT]},
                {"misses", figures.outcomes[Store::MISS]},
                {"revalidated", figures.outcomes[Store::REVALIDATED]},
                {"bypassed", figures.outcomes[Store::BYPASSED]}};
    }
  }

 private:
  endpoint::Store& store_;
};

}  // namespace

std::unique_ptr<Function> make_cache(const FunctionSetup& setup) {
  const Json& options = setup.options;
  return std::make_unique<Caching>(
      options, std::make_shared<endpoint::Cache>(options.at("memory"), options.at("largest")));
}

}  // namespace p4chain
