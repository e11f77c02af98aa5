// The first line and the fields of an HTTP/1 message.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stream/archive.hpp"

namespace p4chain::stream {

struct Field {
  std::string name;
  std::string value;

  void archive(Archive& archive) { archive(name, value); }
};

struct Head {
  bool is_request = false;
  std::string line;  // without its end
  std::string method;
  std::string target;
  std::string version;  // empty in HTTP/0.9
  unsigned status = 0;
  std::string reason;
  std::vector<Field> fields;
  bool is_edited = false;

  void archive(Archive& archive) {
    archive(is_request, line, method, target, version, status, reason, fields, is_edited);
  }

  [[nodiscard]] bool is_old() const { return version != "HTTP/1.1"; }
  // The values of all fields of that name, joined by commas.
  [[nodiscard]] std::optional<std::string> get(std::string_view name) const;
  [[nodiscard]] bool lists(std::string_view name, std::string_view token) const;
  void add(std::string_view name, std::string_view value);
  void remove(std::string_view name);
  void set(std::string_view name, std::string_view value);
  // Sets each of these, or removes it if its value is empty.
  void change(const std::vector<Field>& changes);
  [[nodiscard]] std::string text() const;

  // The target's authority, or else the Host field.
  [[nodiscard]] std::string authority() const;
  // The same, with each Host field by itself.
  [[nodiscard]] std::vector<std::string> authorities() const;
  // The target's path and query as a server takes them: with no escapes, "//", "." or "..".
  [[nodiscard]] std::string normal_target() const;
};

bool is_same_word(std::string_view one, std::string_view other);
std::string lowered(std::string_view text);
std::string_view trimmed(std::string_view text);
// Nothing unless it is all digits, and below 2 to the 62nd.
std::optional<uint64_t> number_in(std::string_view text, int base);
// In lower case, with no user, port or last dot.
std::string host_of(std::string_view authority);
// Of a list with commas, trimmed and in lower case.
std::vector<std::string> tokens_of(std::string_view list);

}  // namespace p4chain::stream
