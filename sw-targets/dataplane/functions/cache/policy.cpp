#include "functions/cache/policy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <clocale>
#include <ctime>

namespace p4chain::endpoint {
namespace {

constexpr int64_t LONGEST_AGE = int64_t{1} << 31;
constexpr int64_t LONGEST_GUESS = 86400;
// Those that may be kept with no lifetime given (RFC 9110), and those that need one.
constexpr std::array USUAL_STATUSES{200U, 203U, 204U, 300U, 301U, 308U,
                                    404U, 405U, 410U, 414U, 501U};
constexpr std::array OTHER_STATUSES{302U, 303U, 307U, 400U, 403U, 451U, 500U, 502U, 503U, 504U};

std::optional<int64_t> seconds_in(std::string_view text) {
  if (text.size() > 1 && text.starts_with('"') && text.ends_with('"')) {
    text = text.substr(1, text.size() - 2);
  }
  uint64_t value = LONGEST_AGE;
  if (text.empty() || std::from_chars(text.begin(), text.end(), value).ptr != text.end()) {
    return std::nullopt;
  }
  return static_cast<int64_t>(std::min<uint64_t>(value, LONGEST_AGE));
}

// Split at the commas that are not in quotes. An open quote hides nothing.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t start = 0, at = 0; at <= list.size(); ++at) {
    if (at == list.size() || list[at] == ',') {
      items.push_back(stream::trimmed(list.substr(start, at - start)));
      start = at + 1;
    } else if (list[at] == '"') {
      const size_t end = list.find('"', at + 1);
      at = end == std::string_view::npos ? at : end;
    }
  }
  return items;
}

std::string_view opaque_part(std::string_view tag) {
  return tag.substr(tag.starts_with("W/") ? 2 : 0);
}

// The names of days and months are English, whatever the process has chosen.
class PlainLocale {
 public:
  PlainLocale() {
    static const locale_t plain =
        newlocale(LC_ALL_MASK, "C", nullptr);  // NOLINT(misc-misplaced-const)
    earlier_ = uselocale(plain);
  }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() { uselocale(earlier_); }

 private:
  locale_t earlier_;
};

constexpr const char* DATE_FORM = "%a, %d %b %Y %T GMT";

}  // namespace

Directives::Directives(const Head& head) {
  const std::optional<std::string> field = head.get("Cache-Control");
  if (!field) {
    no_cache = head.is_request && head.get("Pragma") && head.lists("Pragma", "no-cache");
    return;
  }
  const std::string list = stream::lowered(*field);
  // However it is quoted or misspelt around them.
  no_store = list.find("no-store") != std::string::npos;
  is_private = list.find("private") != std::string::npos;
  for (const std::string_view item : items_of(list)) {
    const size_t equals = std::min(item.find('='), item.size());
    const std::string_view name = stream::trimmed(item.substr(0, equals));
    // A wrong number makes it stale, and of two the stricter counts.
    const int64_t seconds = seconds_in(item.substr(std::min(equals + 1, item.size()))).value_or(0);
    no_cache |= name == "no-cache";
    is_public |= name == "public";
    must_revalidate |= name == "must-revalidate" || name == "proxy-revalidate";
    only_if_cached |= name == "only-if-cached";
    if (name == "max-age") {
      max_age = std::min(seconds, max_age.value_or(seconds));
    } else if (name == "s-maxage") {
      shared_max_age = std::min(seconds, shared_max_age.value_or(seconds));
    } else if (name == "min-fresh") {
      min_fresh = seconds;
    } else if (name == "max-stale") {
      max_stale = equals == item.size() ? LONGEST_AGE : seconds;
    }
  }
}

Freshness::Freshness(const Head& request, const Head& response, int64_t asked_at,
                     int64_t answered_at) {
  const Directives given(response);
  const int64_t date = date_in(response, "Date").value_or(answered_at);
  const std::string ages = response.get("Age").value_or("");
  born = std::min(date, asked_at - seconds_in(items_of(ages)[0]).value_or(0));
  if (given.no_cache) {
    return;
  }
  if (given.shared_max_age || given.max_age) {
    lifetime = given.shared_max_age.value_or(given.max_age.value_or(0));
  } else if (response.get("Expires")) {
    lifetime = std::max<int64_t>(date_in(response, "Expires").value_or(date) - date, 0);
  } else if (std::ranges::count(USUAL_STATUSES, response.status) != 0 &&
             (given.is_public || !request.get("Cookie"))) {
    const int64_t unchanged = date - date_in(response, "Last-Modified").value_or(date);
    lifetime = std::clamp<int64_t>(unchanged / 10, 0, LONGEST_GUESS);
  }
  // One that was never fresh may be meant for one user.
  may_be_stale = lifetime != 0 && !given.must_revalidate && !given.shared_max_age;
}

bool Freshness::serves(const Directives& request, int64_t now) const {
  const int64_t left = lifetime - age(now);
  // Whole seconds would let a reload have one from the same second.
  if (request.no_cache || age(now) >= request.max_age.value_or(INT64_MAX) ||
      left < request.min_fresh.value_or(INT64_MIN)) {
    return false;
  }
  return left > 0 || (may_be_stale && request.max_stale && -left <= *request.max_stale);
}

bool is_cacheable(const Head& request) {
  constexpr std::array<std::string_view, 7> BARS{
      "Authorization", "Proxy-Authorization", "Upgrade", "Range",
      "If-Match",      "If-Unmodified-Since", "If-Range"};
  const auto is_bar = [&](const stream::Field& field) {
    return std::ranges::any_of(BARS,
                               [&](auto name) { return stream::is_same_word(name, field.name); });
  };
  return (request.method == "GET" || request.method == "HEAD") && request.target.starts_with('/') &&
         std::ranges::none_of(request.fields, is_bar);
}

bool is_storable(const Head& response, const Freshness& freshness) {
  const Directives given(response);
  const bool is_usual = std::ranges::count(USUAL_STATUSES, response.status) != 0;
  const bool is_known = is_usual || std::ranges::count(OTHER_STATUSES, response.status) != 0;
  const bool can_be_checked = is_usual && (response.get("ETag") || response.get("Last-Modified"));
  return is_known && !given.no_store && !given.is_private && !response.get("Set-Cookie") &&
         !response.lists("Vary", "*") && (freshness.lifetime > 0 || can_be_checked);
}

bool is_unchanged_for(const Head& request, const Head& response) {
  if (response.status / 100 != 2) {
    return false;
  }
  if (const std::optional<std::string> tags = request.get("If-None-Match")) {
    const std::optional<std::string> own = response.get("ETag");
    return std::ranges::any_of(items_of(*tags), [&](std::string_view tag) {
      return tag == "*" || (own && opaque_part(tag) == opaque_part(*own));
    });
  }
  const std::optional<int64_t> since = date_in(request, "If-Modified-Since");
  const char* own = since && response.get("Last-Modified") ? "Last-Modified" : "Date";
  return since && date_in(response, own).value_or(INT64_MAX) <= *since;
}

bool is_confirmed_by(const Head& not_modified, const Head& response) {
  const std::optional<std::string> tag = not_modified.get("ETag");
  const std::optional<std::string> own = response.get("ETag");
  return !tag || !own || opaque_part(*tag) == opaque_part(*own);
}

std::string variant_of(const Head& request, const std::vector<std::string>& names) {
  std::string values;
  for (const std::string& name : names) {
    const std::optional<std::string> value = request.get(name);
    values += value ? ":" + *value + "\n" : "\n";
  }
  return values;
}

void remove_hop_fields(Head& head) {
  for (const std::string& name : stream::tokens_of(head.get("Connection").value_or(""))) {
    head.remove(name);
  }
  for (const char* name : {"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate",
                           "Proxy-Authentication-Info", "TE", "Trailer", "Transfer-Encoding",
                           "Upgrade", "Content-Length"}) {
    head.remove(name);
  }
}

std::optional<int64_t> date_in(const Head& head, std::string_view name) {
  const std::optional<std::string> text = head.get(name);
  if (!text) {
    return std::nullopt;
  }
  const PlainLocale plain;
  for (const char* form : {DATE_FORM, "%A, %d-%b-%y %T GMT", "%a %b %e %T %Y"}) {
    tm parts{};
    if (const char* end = strptime(text->c_str(), form, &parts); end != nullptr && *end == '\0') {
      return timegm(&parts);
    }
  }
  return std::nullopt;
}

std::string date_text(int64_t time) {
  const PlainLocale plain;
  tm parts{};
  std::array<char, 64> text{};
  return {text.data(), strftime(text.data(), text.size(), DATE_FORM, gmtime_r(&time, &parts))};
}

}  // namespace p4chain::endpoint
