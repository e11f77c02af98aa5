#include "stream/http/head.hpp"

#include <algorithm>
#include <charconv>

namespace p4chain::stream {
namespace {

constexpr size_t NOT_FOUND = std::string_view::npos;

char lower_letter(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + ('a' - 'A')) : letter;
}

// Where the authority of an absolute target starts, or 0.
size_t authority_start(std::string_view target) {
  const size_t colon = target.find("://");
  return colon != NOT_FOUND && colon < target.find_first_of("/?#") ? colon + 3 : 0;
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned value = 0;
    const char* digits = text.data() + at + 1;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, value, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(value) : text[at];
    at += is_escape ? 2 : 0;
  }
  return plain;
}

std::string without_dots(std::string_view path) {
  if (!path.starts_with('/')) {
    return std::string(path);
  }
  std::string result;
  for (size_t start = 1; start <= path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    const std::string_view name = path.substr(start, end - start);
    const bool is_name = !name.empty() && name != "." && name != "..";
    if (name == ".." && !result.empty()) {
      result.resize(result.rfind('/'));
    }
    if (is_name || end == path.size()) {
      result.append("/").append(is_name ? name : "");
    }
    start = end + 1;
  }
  return result;
}

}  // namespace

bool is_same_word(std::string_view one, std::string_view other) {
  return std::ranges::equal(one, other, {}, lower_letter, lower_letter);
}

std::string lowered(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower_letter);
  return result;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::optional<uint64_t> number_in(std::string_view text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && end == text.end() && value < 1ULL << 62U ? std::optional(value)
                                                                          : std::nullopt;
}

std::string host_of(std::string_view authority) {
  authority.remove_prefix(authority.rfind('@') + 1);
  const size_t bracket = authority.starts_with('[') ? authority.find(']') : 0;
  authority = authority.substr(0, authority.find(':', bracket));
  return lowered(authority.substr(0, authority.find_last_not_of('.') + 1));
}

std::vector<std::string> tokens_of(std::string_view list) {
  std::vector<std::string> tokens;
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find(',', start), list.size());
    if (const std::string_view token = trimmed(list.substr(start, end - start)); !token.empty()) {
      tokens.push_back(lowered(token));
    }
    start = end + 1;
  }
  return tokens;
}

std::optional<std::string> Head::get(std::string_view name) const {
  std::optional<std::string> values;
  for (const Field& field : fields) {
    if (is_same_word(field.name, name)) {
      (values ? values->append(", ") : values.emplace()).append(field.value);
    }
  }
  return values;
}

bool Head::lists(std::string_view name, std::string_view token) const {
  return std::ranges::count(tokens_of(get(name).value_or("")), token) != 0;
}

void Head::add(std::string_view name, std::string_view value) {
  fields.push_back({.name = std::string(name), .value = std::string(value)});
  is_edited = true;
}

void Head::remove(std::string_view name) {
  is_edited |=
      std::erase_if(fields, [&](const Field& f) { return is_same_word(f.name, name); }) != 0;
}

void Head::set(std::string_view name, std::string_view value) {
  if (get(name) == value) {
    return;
  }
  const auto is_it = [&](const Field& field) { return is_same_word(field.name, name); };
  const auto place = std::ranges::find_if(fields, is_it) - fields.begin();
  remove(name);
  fields.insert(fields.begin() + place, {.name = std::string(name), .value = std::string(value)});
  is_edited = true;
}

void Head::change(const std::vector<Field>& changes) {
  for (const auto& [name, value] : changes) {
    if (value.empty()) {
      remove(name);
    } else {
      set(name, value);
    }
  }
}

std::string Head::text() const {
  std::string result = line + "\r\n";
  if (version.empty()) {
    return result;
  }
  for (const Field& field : fields) {
    result.append(field.name).append(": ").append(field.value).append("\r\n");
  }
  return result + "\r\n";
}

std::string Head::authority() const {
  if (const size_t start = authority_start(target); start != 0) {
    return target.substr(start, target.find_first_of("/?#", start) - start);
  }
  return method == "CONNECT" ? target : get("Host").value_or("");
}

std::vector<std::string> Head::authorities() const {
  if (authority_start(target) != 0 || method == "CONNECT") {
    return {authority()};
  }
  std::vector<std::string> all;
  for (const Field& field : fields) {
    if (is_same_word(field.name, "Host") && !field.value.empty()) {
      all.push_back(field.value);
    }
  }
  return all;
}

std::string Head::normal_target() const {
  std::string_view rest = target;
  if (const size_t start = authority_start(rest); start != 0) {
    rest.remove_prefix(std::min(rest.find_first_of("/?#", start), rest.size()));
  }
  const size_t query = std::min(rest.find_first_of("?#"), rest.size());
  return (query == 0 ? "/" : without_dots(unescaped(rest.substr(0, query)))) +
         unescaped(rest.substr(query));
}

}  // namespace p4chain::stream
