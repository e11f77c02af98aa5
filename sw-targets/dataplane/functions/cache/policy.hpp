// What RFC 9111 lets a shared cache keep and give out. Times are seconds.
#pragma once

#include "stream/http/head.hpp"

namespace p4chain::endpoint {

using stream::Head;

struct Directives {
  explicit Directives(const Head& head);

  bool no_store = false;
  bool no_cache = false;
  bool is_private = false;
  bool is_public = false;
  bool must_revalidate = false;
  bool only_if_cached = false;
  std::optional<int64_t> max_age;
  std::optional<int64_t> shared_max_age;
  std::optional<int64_t> max_stale;
  std::optional<int64_t> min_fresh;
};

struct Freshness {
  // `asked_at` and `answered_at` are by our clock.
  Freshness(const Head& request, const Head& response, int64_t asked_at, int64_t answered_at);

  [[nodiscard]] int64_t age(int64_t now) const { return std::max<int64_t>(now - born, 0); }
  [[nodiscard]] bool serves(const Directives& request, int64_t now) const;

  int64_t born;
  int64_t lifetime = 0;
  bool may_be_stale = false;
};

// Whether a stored response could answer it, and the answer to it be stored.
bool is_cacheable(const Head& request);
bool is_storable(const Head& response, const Freshness& freshness);
// Whether the request's own conditions call for a 304.
bool is_unchanged_for(const Head& request, const Head& response);
// Whether a 304 is about this response.
bool is_confirmed_by(const Head& not_modified, const Head& response);
// The request's values of the fields that a response varies by.
std::string variant_of(const Head& request, const std::vector<std::string>& names);
void remove_hop_fields(Head& head);

std::optional<int64_t> date_in(const Head& head, std::string_view name);
std::string date_text(int64_t time);

}  // namespace p4chain::endpoint
