// The rules of one `ips`, as p4chain/functions/ips.py describes them.
#pragma once

#include "functions/ips/conditions.hpp"
#include "functions/ips/scanner.hpp"
#include "stream/http/parser.hpp"
#include "stream/stack.hpp"

namespace p4chain::proto::ips {
class Settings;
}

namespace p4chain::stream {

// The buffers of an HTTP head follow these.
inline constexpr size_t RAW_BUFFER = 0;
inline constexpr size_t BODY_BUFFER = 1;

enum class Action : uint8_t { pass, reject, drop, alert };

// What some rules need of one direction.
struct Needs {
  void add(const Needs& more);

  bool reads_raw = false;
  bool reads_http = false;
  bool reads_bodies = false;
  bool blocks_http = false;
  bool blocks_bodies = false;
  // Whether a `pass` exempts its packets before the connection is established, and from then on.
  std::array<bool, 2> passes{};
};

// What a rule asks of the connection, for one direction.
struct Audience {
  using Number = unsigned __int128;
  using Intervals = std::vector<std::pair<Number, Number>>;

  // With the address as a number, IPv4 in its top bits.
  struct End {
    std::array<Intervals, 2> addresses;  // IPv4 and IPv6
    Intervals ports;

    [[nodiscard]] bool holds(const Host& host, bool is_ipv6) const;
  };

  [[nodiscard]] bool holds(const Connection& connection, Direction direction) const;

  std::vector<uint8_t> protocols;  // none for any
  End source;
  End destination;
  bool is_two_way = false;
  uint8_t directions = BOTH_DIRECTIONS;

  Needs needs;
  std::vector<unsigned> unfiltered;  // rules that are always worth testing
};

struct IpsRule {
  struct Test {
    size_t buffer;
    std::vector<Condition> conditions;
  };

  unsigned audience;
  Action action;
  std::optional<bool> is_established;
  bool needs_http;
  bool is_per_message;  // it has a buffer of HTTP
  bool reads_raw;
  bool reads_body;
  bool awaits_end;   // of the body, since more bytes could turn a yes into a no
  bool is_anchored;  // in the raw bytes
  bool is_single;    // its pattern's bytes are all that it depends on
  size_t filtered_buffer;
  std::vector<Test> tests;
  std::string record;  // JSON for its alerts
};

class RuleSet final : public StreamFunction {
 public:
  RuleSet(const proto::ips::Settings& settings, unsigned cores);

  [[nodiscard]] std::unique_ptr<Handler> open(const Connection& connection) const override;

  size_t window;
  bool passes_unreadable;
  uint16_t prefilter_name;  // 0 for none
  size_t longest_pattern;   // if there is one
  std::vector<Audience> audiences;
  std::vector<IpsRule> rules;
  std::vector<std::string> buffers;
  std::vector<size_t> filtered_head_buffers;
  std::unique_ptr<Scanner> raw;
  std::unique_ptr<Scanner> heads;
  std::unique_ptr<Scanner> bodies;
};

// None if the head lacks it, and several only for a repeated Host.
std::vector<std::string> values_of(const HttpParser& parser, std::string_view name);

}  // namespace p4chain::stream
