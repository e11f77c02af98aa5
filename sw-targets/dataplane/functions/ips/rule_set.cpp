#include "functions/ips/rule_set.hpp"

#include <nlohmann/json.hpp>

#include "base/hex.hpp"

namespace p4chain::stream {
namespace {

Audience::Number number_of(std::string_view bytes) {
  Audience::Number value = 0;
  for (const char byte : bytes) {
    value = value << 8U | static_cast<uint8_t>(byte);
  }
  return value;
}

bool lies_in(const Audience::Intervals& intervals, Audience::Number value) {
  const auto found =
      std::ranges::lower_bound(intervals, value, {}, &Audience::Intervals::value_type::second);
  return found != intervals.end() && found->first <= value;
}

Audience::Intervals intervals_from(const nlohmann::json& json) {
  Audience::Intervals intervals;
  for (const auto& [first, last] : json.get<std::vector<std::pair<std::string, std::string>>>()) {
    intervals.emplace_back(number_of(bytes_from_hex(first)), number_of(bytes_from_hex(last)));
  }
  return intervals;
}

Audience audience_from(const nlohmann::json& json) {
  const auto end_from = [](const nlohmann::json& end) {
    return Audience::End{.addresses = {intervals_from(end.at(0)), intervals_from(end.at(1))},
                         .ports = intervals_from(end.at(2))};
  };
  Audience audience;
  json.at("protocols").get_to(audience.protocols);
  audience.source = end_from(json.at("source"));
  audience.destination = end_from(json.at("destination"));
  audience.is_two_way = json.at("is_two_way");
  audience.directions = json.at("directions");
  return audience;
}

Condition condition_from(const nlohmann::json& json) {
  Condition condition;
  condition.text = bytes_from_hex(json.at("text").get_ref<const std::string&>());
  condition.is_negated = json.at("is_negated");
  condition.is_relative = json.at("is_relative");
  if (const auto flags = json.find("regex_flags"); flags != json.end()) {
    condition.regex.emplace(condition.text, flags->get<uint32_t>());
    condition.is_at_start = (flags->get<uint32_t>() & PCRE2_ANCHORED) != 0;
    return condition;
  }
  condition.ignores_case = json.at("ignores_case");
  condition.is_at_end = json.at("is_at_end");
  condition.from = json.at("from");
  if (const nlohmann::json& reach = json.at("reach"); !reach.is_null()) {
    condition.reach = reach.get<int64_t>();
  }
  return condition;
}

IpsRule rule_from(const nlohmann::json& json) {
  std::vector<IpsRule::Test> tests;
  for (const nlohmann::json& test : json.at("tests")) {
    tests.push_back({.buffer = test.at(0), .conditions = {}});
    std::ranges::transform(test.at(1), std::back_inserter(tests.back().conditions), condition_from);
  }
  const auto reads = [&](size_t buffer) {
    return std::ranges::count(tests, buffer, &IpsRule::Test::buffer) != 0;
  };
  const nlohmann::json& established = json.at("is_established");
  return {.audience = json.at("audience"),
          .action = json.at("action"),
          .is_established =
              established.is_null() ? std::nullopt : std::optional(established.get<bool>()),
          .needs_http = json.at("needs_http"),
          .is_per_message = tests.size() > (reads(RAW_BUFFER) ? 1 : 0),
          .reads_raw = reads(RAW_BUFFER),
          .reads_body = reads(BODY_BUFFER),
          .awaits_end = json.at("awaits_end"),
          .is_anchored = json.at("is_anchored"),
          .is_single = json.at("is_single"),
          .filtered_buffer = json.at("filtered_buffer"),
          .tests = std::move(tests),
          .record = json.at("record").dump()};
}

std::string header_lines(const Head& head, bool names_only) {
  std::string text = names_only ? "\r\n" : "";
  for (const auto& [name, value] : head.fields) {
    if (names_only) {
      text.append(name).append("\r\n");
    } else if (!is_same_word(name, head.is_request ? "Cookie" : "Set-Cookie")) {
      text.append(name).append(": ").append(value).append("\r\n");
    }
  }
  return names_only ? text + "\r\n" : text;
}

std::string request_buffer(const Head& head, std::string_view name) {
  if (name == "uri") {
    return head.normal_target();
  }
  if (name == "request_line") {
    return head.line;
  }
  return name == "method" ? head.method : head.target;
}

// A name that starts with a capital is a field's.
std::optional<std::string> buffer_of(const HttpParser& parser, std::string_view name) {
  const Head& head = parser.head;
  if (name[0] <= 'Z') {
    return head.get(name);
  }
  if (name == "cookie") {
    return head.get(head.is_request ? "Cookie" : "Set-Cookie");
  }
  if (name == "header" || name == "header_names") {
    return header_lines(head, name != "header");
  }
  if (name == "header.raw" || name == "start") {
    const std::string_view text = parser.raw_head();
    return std::string(name == "start" ? text : text.substr(text.find('\n') + 1));
  }
  if (name == "protocol") {
    return head.version;
  }
  if (head.is_request) {
    return request_buffer(head, name);
  }
  if (name == "stat_code") {
    return std::to_string(head.status);
  }
  return name == "stat_msg" ? head.reason : head.line;
}

}  // namespace

void Needs::add(const Needs& more) {
  reads_raw |= more.reads_raw;
  reads_http |= more.reads_http;
  reads_bodies |= more.reads_bodies;
  blocks_http |= more.blocks_http;
  blocks_bodies |= more.blocks_bodies;
  passes = {passes[0] || more.passes[0], passes[1] || more.passes[1]};
}

bool Audience::End::holds(const Host& host, bool is_ipv6) const {
  return lies_in(ports, host.port) &&
         lies_in(
             addresses[is_ipv6 ? 1 : 0],
             number_of({reinterpret_cast<const char*>(host.address.data()), host.address.size()}));
}

bool Audience::holds(const Connection& connection, Direction direction) const {
  if ((directions >> direction & 1U) == 0 ||
      (!protocols.empty() && std::ranges::count(protocols, connection.protocol) == 0)) {
    return false;
  }
  const auto goes = [&](const Host& from, const Host& to) {
    return destination.holds(to, connection.is_ipv6) && source.holds(from, connection.is_ipv6);
  };
  return ((is_two_way || direction == TO_SERVER) && goes(connection.client, connection.server)) ||
         ((is_two_way || direction == TO_CLIENT) && goes(connection.server, connection.client));
}

RuleSet::RuleSet(const nlohmann::json& options, unsigned cores)
    : window(options.at("window")),
      passes_unreadable(options.at("passes_unreadable")),
      prefilter_name(options.at("prefilter").at(0)),
      longest_pattern(options.at("prefilter").at(1)),
      buffers(options.at("buffers").get<std::vector<std::string>>()) {
  std::ranges::transform(options.at("audiences"), std::back_inserter(audiences), audience_from);
  std::array<std::vector<Pattern>, 3> patterns;
  for (const nlohmann::json& json : options.at("rules")) {
    const auto number = static_cast<unsigned>(rules.size());
    const IpsRule& rule = rules.emplace_back(rule_from(json));
    Audience& audience = audiences.at(rule.audience);
    if (json.at("passes_packets")) {
      audience.needs.add(
          {.passes = {!rule.is_established.value_or(false), rule.is_established.value_or(true)}});
      continue;
    }
    const bool blocks = rule.action == Action::drop || rule.action == Action::reject;
    audience.needs.add({.reads_raw = rule.reads_raw,
                        .reads_http = rule.needs_http,
                        .reads_bodies = rule.reads_body,
                        .blocks_http = blocks && rule.needs_http,
                        .blocks_bodies = blocks && rule.reads_body});
    if (const nlohmann::json& filter = json.at("filter"); filter.is_null()) {
      audience.unfiltered.push_back(number);
    } else {
      patterns[std::min<size_t>(rule.filtered_buffer, 2)].push_back(
          {.expression = filter.at(0), .flags = filter.at(1), .rule = number});
      if (rule.filtered_buffer > BODY_BUFFER &&
          std::ranges::count(filtered_head_buffers, rule.filtered_buffer) == 0) {
        filtered_head_buffers.push_back(rule.filtered_buffer);
      }
    }
  }
  raw = std::make_unique<Scanner>(patterns[RAW_BUFFER], cores);
  bodies = std::make_unique<Scanner>(patterns[BODY_BUFFER], cores);
  heads = std::make_unique<Scanner>(patterns[2], cores);
  for (const std::vector<Pattern>& refused : patterns) {
    for (const Pattern& pattern : refused) {
      audiences[rules[pattern.rule].audience].unfiltered.push_back(pattern.rule);
    }
  }
}

std::vector<std::string> values_of(const HttpParser& parser, std::string_view name) {
  std::vector<std::string> values;
  if (name == "host" || name == "host.raw") {
    values = parser.head.authorities();
  } else if (std::optional<std::string> text = buffer_of(parser, name)) {
    values.push_back(std::move(*text));
  }
  if (name == "host") {
    std::ranges::transform(values, values.begin(), host_of);
  }
  return values;
}

}  // namespace p4chain::stream
