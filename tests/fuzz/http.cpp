// Any bytes, cut anywhere, through `ips` and the HTTP layer with an edit of bodies. How they are
// cut must not change what the parser makes of them.
#include "fuzzing.hpp"

namespace p4chain::stream {
namespace {

class Editor final : public HttpFunction {
 public:
  explicit Editor(Replace replace) : replace_(std::move(replace)) {}

 private:
  std::optional<std::string> on_head(Head& head) const override {
    if (head.is_request && head.normal_target().starts_with("/no")) {
      return response_text("403 Forbidden", "cat", head.method != "HEAD");
    }
    head.set("Host", host_of(head.authority()));
    return std::nullopt;
  }

  [[nodiscard]] bool admits_server(std::string_view name) const override { return name != "no"; }

  [[nodiscard]] bool edits_bodies(Direction /*direction*/) const override { return true; }

  [[nodiscard]] std::unique_ptr<Handler> open_body(const Connection& connection) const override {
    return replace_.open(connection);
  }

  Replace replace_;
};

// The bodies, and a mark for each head and each end, up to the first fault.
std::string reading_of(std::string_view bytes, bool as_requests, size_t step) {
  using Part = HttpParser::Part;
  Dialogue dialogue;
  HttpParser parser(dialogue, as_requests);
  std::string reading;
  while (!bytes.empty() && !parser.is_done()) {
    const HttpParser::Step taken = parser.next(bytes.substr(0, step));
    require(taken.size <= step && (taken.size != 0 || parser.is_done()), "progress");
    reading += taken.part == Part::head ? parser.head.text() : "";
    reading += taken.part == Part::body ? bytes.substr(0, taken.size) : "";
    reading += taken.ends_message ? "." : "";
    bytes.remove_prefix(taken.size);
  }
  return reading + (parser.is_done() ? "!" : "");
}

void run(Input input) {
  static const Editor literal({"cat", "tiger"});
  static const Editor regex({Regex("(?<!c)(a+)t\\b", 0, true), {{.text = "<", .group = 1}}, 256});
  Context context{.limits = FUZZ_LIMITS};
  Stack stack(context);
  stack.is_duplex = true;
  const Connection connection{.client = {}, .server = {}, .is_ipv6 = false, .protocol = TCP};
  auto layer = std::make_unique<HttpLayer>(context);
  layer->add(literal, connection, 1);
  layer->add(regex, connection, 2);
  stack.add({.handler = rules().open(connection),
             .author = 0,
             .level = Level::resized,
             .directions = BOTH_DIRECTIONS});
  stack.add({.handler = std::move(layer),
             .author = 1,
             .level = Level::resized,
             .directions = BOTH_DIRECTIONS});
  std::array<std::string, SIDES> streams;
  for (unsigned side = 0; !input.empty() && context.fate == Fate::open; side = 1 - side) {
    const auto manner = input.byte();
    const std::string_view bytes = input.text();
    const size_t step = manner % 16 == 0 ? bytes.size() : manner % 16;
    streams[side] += bytes;
    for (size_t at = 0; at < bytes.size() && context.fate == Fate::open; at += step) {
      stack.input().append(context.account, bytes.substr(at, step));
      stack.run(side, {});
      stack.output(0).clear();
      stack.output(1).clear();
    }
    stack.run(side, {.is_ended = manner >= 240, .is_idle = manner >= 200});
  }
  for (unsigned side = 0; side < SIDES; ++side) {
    require(
        reading_of(streams[side], side == 0, 1) == reading_of(streams[side], side == 0, SIZE_MAX),
        "one reading");
  }
}

}  // namespace
}  // namespace p4chain::stream

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  p4chain::stream::run({data, size});
  p4chain::stream::require(p4chain::stream::Account::total() == 0, "all memory given back");
  return 0;
}
