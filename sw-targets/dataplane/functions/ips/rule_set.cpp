#include "functions/ips/rule_set.hpp"

#include "p4chain/functions/ips/settings.pb.h"
#include "packet/messages.hpp"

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

Audience audience_from(const proto::ips::Audience& given) {
  const auto end_from = [](const proto::ips::Audience::End& end) {
    return Audience::End{.addresses = {intervals_from(end.ipv4()), intervals_from(end.ipv6())},
                         .ports = intervals_from(end.ports())};
  };
  Audience audience;
  audience.protocols = numbers_from<uint8_t>(given.protocols());
  audience.source = end_from(given.source());
  audience.destination = end_from(given.destination());
  audience.is_two_way = given.is_two_way();
  audience.directions = Narrowed{given.directions()};
  return audience;
}

Condition condition_from(const proto::ips::Condition& given) {
  Condition condition;
  condition.text = given.text();
  condition.is_negated = given.is_negated();
  condition.is_relative = given.is_relative();
  if (given.has_regex_flags()) {
    condition.regex.emplace(condition.text, given.regex_flags());
    condition.is_at_start = (given.regex_flags() & PCRE2_ANCHORED) != 0;
    return condition;
  }
  condition.ignores_case = given.ignores_case();
  condition.is_at_end = given.is_at_end();
  condition.from = given.start();
  if (given.has_reach()) {
    condition.reach = given.reach();
  }
  return condition;
}

IpsRule rule_from(const proto::ips::Rule& given) {
  auto tests = each_of(given.tests(), [](const proto::ips::Rule::Test& test) {
    return IpsRule::Test{.buffer = test.buffer(),
                         .conditions = each_of(test.conditions(), condition_from)};
  });
  const auto reads = [&](size_t buffer) {
    return std::ranges::count(tests, buffer, &IpsRule::Test::buffer) != 0;
  };
  return {.audience = given.audience(),
          .action = static_cast<Action>(given.action()),
          .is_established =
              given.has_is_established() ? std::optional(given.is_established()) : std::nullopt,
          .needs_http = given.needs_http(),
          .is_per_message = tests.size() > (reads(RAW_BUFFER) ? 1 : 0),
          .reads_raw = reads(RAW_BUFFER),
          .reads_body = reads(BODY_BUFFER),
          .awaits_end = given.awaits_end(),
          .is_anchored = given.is_anchored(),
          .is_single = given.is_single(),
          .filtered_buffer = given.filtered_buffer(),
          .tests = std::move(tests),
          .record = given.record()};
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

RuleSet::RuleSet(const proto::ips::Settings& settings, unsigned cores)
    : window(settings.window()),
      passes_unreadable(settings.passes_unreadable()),
      prefilter_name(Narrowed{settings.prefilter_name()}),
      longest_pattern(settings.longest_pattern()),
      buffers(settings.buffers().begin(), settings.buffers().end()) {
  std::ranges::transform(settings.audiences(), std::back_inserter(audiences), audience_from);
  std::array<std::vector<Pattern>, 3> patterns;
  for (const proto::ips::Rule& given : settings.rules()) {
    const auto number = static_cast<unsigned>(rules.size());
    const IpsRule& rule = rules.emplace_back(rule_from(given));
    Audience& audience = audiences.at(rule.audience);
    if (given.passes_packets()) {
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
    if (!given.has_filter()) {
      audience.unfiltered.push_back(number);
    } else {
      patterns[std::min<size_t>(rule.filtered_buffer, 2)].push_back(
          {.expression = given.filter().expression(),
           .flags = given.filter().flags(),
           .rule = number});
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
