// One session under a rule set. A rule is *armed* when its pattern is seen, and is then tested
// against each new piece until the pattern has left the window.
#include <map>

#include "functions/ips/rule_set.hpp"
#include "stream/http/coding.hpp"
#include "stream/http/negotiation.hpp"

namespace p4chain::stream {
namespace {

constexpr uint64_t FOR_EVER = UINT64_MAX;
constexpr uint8_t TCP_PROTOCOL = 6;
constexpr size_t ARMED_RULE_BYTES = 48;

// A stream or a body, of which only the end is kept.
struct Watched {
  Scanner::Cursor cursor;
  Rope window;
  uint64_t end = 0;
  // Rules to test, each until the window starts beyond an offset.
  std::map<unsigned, uint64_t> armed;
  std::vector<unsigned> matched;

  void arm(unsigned rule, uint64_t until) {
    if (!has_matched(rule)) {
      armed[rule] = std::max(armed[rule], until);
    }
  }

  void trim(size_t size) { window.drop(window.size() - std::min(window.size(), size)); }
  // Hyperscan's state fits only the processor that made it. No rule looks beyond the window, so the
  // reader scans that again.
  void archive(Archive& archive, const Scanner& scanner, unsigned core) {
    archive(window, end, armed, matched);
    for (size_t at = 0; archive.is_reading() && at < window.size(); at += window.piece(at).size()) {
      scanner.scan(cursor, window.piece(at), core);
    }
  }

  [[nodiscard]] bool has_matched(unsigned rule) const {
    return std::ranges::binary_search(matched, rule);
  }
  [[nodiscard]] uint64_t start() const { return end - window.size(); }
  [[nodiscard]] size_t rules() const { return armed.size() + matched.size(); }
};

struct HttpMessage {
  Watched body;
  std::map<size_t, std::vector<std::string>> buffers;
  std::unique_ptr<Inflater> inflater;
  bool is_undecodable = false;
};

// A head that goes on with other fields, and where it lies in the bytes at hand.
struct Rewrite {
  size_t start;
  size_t end;
  std::string text;
};

struct Way {
  bool has_begun = false;
  bool is_watched = false;
  Needs needs;
  size_t scanned = 0;  // of the bytes that the stream holds
  Watched raw;
  // Bytes that were scanned before they came, and the rules that were found anywhere in them.
  size_t ahead = 0;
  std::vector<unsigned> hits_ahead;
  uint64_t turn = 0;  // where it last began to speak after the other end
  std::vector<unsigned> unfiltered_message_rules;
  std::unique_ptr<HttpParser> parser;
  std::unique_ptr<HttpMessage> message;
  size_t head_bytes = 0;  // of one that is not whole yet
};

class Inspector final : public MovableHandler {
 public:
  Inspector(const RuleSet& rules, const Connection& connection)
      : set_(rules), connection_(connection) {}

  void on_data(Stream& stream) override {
    Passage& passage = passage_of(stream);
    Way& way = ways_[stream.direction];
    passage_ = &passage;
    way_ = &way;
    if (!way.has_begun) [[unlikely]] {
      begin();
    }
    is_established_ |= is_tcp() ? passage.size() != 0 : stream.direction == TO_CLIENT;
    if (!way.is_watched || is_passed_ || passage.context.fate != Fate::open) {
      speaker_ = passage.size() != 0 ? stream.direction : speaker_;
      passage.pass(passage.size());
      return;
    }
    inspect();
    if (!findings_.empty() || !unreadable_.empty() || !rewrites_.empty()) [[unlikely]] {
      act();
    }
    way.raw.trim(set_.window);
    way.scanned = held_bytes();
    passage.pass(passage.size() - way.scanned);
    if (stream.is_ended) {
      std::destroy_at(&way);
      std::construct_at(&way);
      is_passed_ &= is_tcp();
    }
  }

  bool would_pass(Direction direction, std::string_view bytes, size_t /*step*/,
                  Context& context) override {
    Way& way = ways_[direction];
    if (!way.has_begun || !way.is_watched || is_passed_) {
      return way.has_begun;
    }
    if (way.ahead != 0 || !way.raw.armed.empty() || (way.parser && !way.parser->is_done())) {
      return false;
    }
    if (!way.needs.reads_raw) {
      return true;
    }
    way.raw.window.expect_drop();
    way.ahead = bytes.size();
    way.hits_ahead.clear();
    for (const unsigned rule : set_.raw->scan(way.raw.cursor, bytes, context.core)) {
      if (applies(rule, direction) && !way.raw.has_matched(rule)) {
        way.hits_ahead.push_back(rule);
      }
    }
    return way.hits_ahead.empty();
  }

  [[gnu::flatten]] void note_passed(Direction direction, const Rope& bytes) override {
    is_established_ = true;
    if (Way& way = ways_[direction]; way.is_watched && !is_passed_) {
      way.ahead = 0;
      note_fresh(direction, bytes);
      way.raw.trim(set_.window);
    } else {
      speaker_ = direction;
    }
  }

  void archive(Archive& archive, Context& context) override {
    archive(is_prepared_, keeps_to_http1_, is_established_, is_passed_, speaker_, dialogue_);
    for (const Direction direction : {TO_SERVER, TO_CLIENT}) {
      Way& way = ways_[direction];
      archive(way.has_begun, way.is_watched, way.needs, way.scanned, way.turn,
              way.unfiltered_message_rules, way.head_bytes);
      way.raw.archive(archive, *set_.raw, context.core);
      if (archive.agreed(way.parser != nullptr)) {
        if (archive.is_reading()) {
          add_parser(direction);
        }
        archive(*way.parser);
      }
      if (archive.agreed(way.message != nullptr)) {
        if (archive.is_reading()) {
          way.message = std::make_unique<HttpMessage>();
        }
        archive.is_pinned |= way.message->inflater != nullptr;
        archive(way.message->buffers, way.message->is_undecodable);
        way.message->body.archive(archive, *set_.bodies, context.core);
      }
    }
    if (archive.is_reading()) {
      charge_.emplace(context.account);
      charge_memory();
    }
  }

 private:
  [[nodiscard]] bool is_tcp() const { return connection_.protocol == TCP_PROTOCOL; }

  // For each datagram, and for each direction's first segment.
  void begin() {
    way_->has_begun = true;
    if (!is_tcp()) {
      gather_rules(passage_->direction);
    } else if (!std::exchange(is_prepared_, true)) {
      prepare_connection();
    }
    if (!charge_) {
      charge_.emplace(passage_->context.account);
    }
    if (is_tcp() && !is_passed_) {
      has_raw_text_ = false;
      test_armed(way_->raw, false);
      act();
    }
    charge_memory();
  }

  void prepare_connection() {
    Needs either;
    for (const Direction direction : {TO_SERVER, TO_CLIENT}) {
      gather_rules(direction);
      either.add(ways_[direction].needs);
    }
    keeps_to_http1_ = either.blocks_http && !set_.passes_unreadable;
    if (either.reads_http) {
      add_parser(TO_SERVER);
      add_parser(TO_CLIENT);
    }
  }

  void gather_rules(Direction direction) {
    Way& way = ways_[direction];
    for (const Audience& audience : set_.audiences) {
      if (!audience.holds(connection_, direction)) {
        continue;
      }
      way.is_watched = true;
      way.needs.add(audience.needs);
      for (const unsigned rule : audience.unfiltered) {
        if (set_.rules[rule].is_per_message) {
          way.unfiltered_message_rules.push_back(rule);
        } else {
          way.raw.arm(rule, FOR_EVER);
        }
      }
    }
    if (way.needs.passes[1]) {
      way.needs.blocks_http = way.needs.blocks_bodies = false;
    }
  }

  void add_parser(Direction direction) {
    ways_[direction].is_watched = true;
    ways_[direction].parser = std::make_unique<HttpParser>(dialogue_, direction == TO_SERVER,
                                                           HttpParser::Manner::lenient);
  }

  void charge_memory() {
    size_t bytes = sizeof *this;
    for (const Way& way : ways_) {
      bytes += (way.needs.reads_raw ? set_.raw->cursor_bytes() : 0) +
               (way.raw.rules() * ARMED_RULE_BYTES);
      bytes += way.parser ? sizeof(HttpParser) + (2 * way.parser->memory()) : 0;
      bytes += way.message
                   ? set_.bodies->cursor_bytes() + (way.message->body.rules() * ARMED_RULE_BYTES)
                   : 0;
    }
    if (charge_) {
      charge_->set(bytes);
    }
  }

  void note_fresh(Direction direction, const Rope& in) {
    Way& way = ways_[direction];
    const size_t fresh = in.size() - way.scanned;
    if (fresh != 0 && std::exchange(speaker_, direction) != direction) {
      way.turn = way.raw.end;
    }
    way.raw.end += fresh;
    if (way.needs.reads_raw) {
      way.raw.window.share(in, way.scanned, fresh);
    }
  }

  void inspect() {
    Way& way = *way_;
    const Rope& in = passage_->in;
    note_fresh(passage_->direction, in);
    way.raw.window.expect_drop();
    has_raw_text_ = false;
    for (size_t at = way.scanned; at < in.size();) {
      const std::string_view piece = in.piece(at);
      if (way.needs.reads_raw) {
        scan_raw(piece);
      }
      if (way.parser && !way.parser->is_done()) {
        read_http(piece, at);
      }
      at += piece.size();
    }
    if (way.message && passage_->is_ended) {
      test_armed(way.message->body, true);
    }
    // Which segments without new bytes come this far depends on the layer, and so on other rules.
    if (!way.raw.armed.empty() && (in.size() != way.scanned || !is_tcp())) {
      test_armed(way.raw, passage_->is_ended);
      charge_memory();
    }
  }

  // Of cleared bytes, only the ends can hold part of a pattern.
  void scan_raw(std::string_view bytes) const {
    const Context& context = passage_->context;
    Watched& raw = way_->raw;
    if (const size_t known = std::min(way_->ahead, bytes.size()); known != 0) {
      arm(raw, way_->hits_ahead, RAW_BUFFER);
      way_->ahead -= known;
      bytes.remove_prefix(known);
    }
    const size_t edge = set_.longest_pattern;
    if (context.cleared_by != 0 && context.cleared_by == set_.prefilter_name &&
        bytes.size() > 2 * edge && bytes == context.cleared) {
      arm(raw, set_.raw->scan(raw.cursor, bytes.substr(0, edge), context.core), RAW_BUFFER);
      Scanner::restart(raw.cursor);
      bytes.remove_prefix(bytes.size() - edge);
    }
    arm(raw, set_.raw->scan(raw.cursor, bytes, context.core), RAW_BUFFER);
  }

  [[nodiscard]] bool applies(unsigned rule, Direction direction) const {
    return set_.audiences[set_.rules[rule].audience].holds(connection_, direction);
  }

  void arm(Watched& watched, const std::vector<unsigned>& hits, size_t buffer) const {
    for (const unsigned number : hits) {
      if (set_.rules[number].filtered_buffer == buffer && applies(number, passage_->direction)) {
        watched.arm(number, buffer > BODY_BUFFER ? FOR_EVER : watched.end);
      }
    }
  }

  // The bytes lie `at` so far in the passage.
  void read_http(std::string_view bytes, size_t at) {
    using Part = HttpParser::Part;
    Way& way = *way_;
    while (!bytes.empty() && !way.parser->is_done()) {
      const HttpParser::Step step = way.parser->next(bytes);
      at += step.size;
      if (step.part == Part::head && keeps_to_http1_) {
        keep_readable(way.head_bytes + step.size, at);
      }
      way.head_bytes = step.part == Part::head_start ? way.head_bytes + step.size : 0;
      if (step.part == Part::head && way.needs.reads_http) {
        begin_message(step.ends_message);
      } else if (step.part == Part::body && way.message) {
        read_body(bytes.substr(0, step.size));
      }
      if (step.part == Part::malformed || (step.part == Part::head && way.parser->is_faulty)) {
        note_unreadable(way.needs.blocks_http, "HTTP that cannot be inspected");
      }
      if (way.message && (step.ends_message || step.part == Part::malformed)) {
        test_armed(way.message->body, true);
        way.message.reset();
      }
      bytes.remove_prefix(step.size);
    }
    note_unreadable(dialogue_.is_http2 && keeps_to_http1_, "HTTP/2, which cannot be inspected");
    charge_memory();
  }

  // What cannot be read could hide anything.
  void note_unreadable(bool could_block, std::string_view what) {
    if (could_block && !set_.passes_unreadable) {
      unreadable_ = what;
    }
  }

  // The rules see the head as it came. One that has partly gone on stays so.
  void keep_readable(size_t size, size_t end) {
    const HttpParser& parser = *way_->parser;
    std::vector<Field> changes;
    keep_to_http1(parser.head, changes);
    if (ways_[TO_CLIENT].needs.blocks_bodies) {
      keep_to_known_codings(parser.head, changes);
    }
    if (!changes.empty() && size <= end && !parser.is_faulty) {
      Head head = parser.head;
      head.change(changes);
      rewrites_.push_back({.start = end - size, .end = end, .text = head.text()});
    }
  }

  void begin_message(bool is_whole) {
    Way& way = *way_;
    way.message = std::make_unique<HttpMessage>();
    Watched& body = way.message->body;
    for (const unsigned rule : way.unfiltered_message_rules) {
      body.arm(rule, FOR_EVER);
    }
    for (const size_t buffer : set_.filtered_head_buffers) {
      for (const std::string& text : head_buffer(buffer)) {
        arm(body, set_.heads->scan(body.cursor, text, passage_->context.core), buffer);
        Scanner::restart(body.cursor);
      }
    }
    body.cursor.reset();
    if (is_whole) {
      return;
    }
    test_armed(body, false);
    const Coding coding = coding_of(way.parser->head);
    if (coding == Coding::other) {
      note_unreadable(way.needs.blocks_bodies, "a body whose coding cannot be inspected");
    } else if (way.needs.reads_bodies && coding != Coding::identity) {
      way.message->inflater = std::make_unique<Inflater>(passage_->context.account, coding);
    }
  }

  const std::vector<std::string>& head_buffer(size_t buffer) {
    const auto [place, is_new] = way_->message->buffers.try_emplace(buffer);
    if (is_new) {
      place->second = values_of(*way_->parser, set_.buffers[buffer]);
    }
    return place->second;
  }

  void read_body(std::string_view bytes) {
    HttpMessage& message = *way_->message;
    const auto scan = [&](std::string_view plain) {
      Watched& body = message.body;
      body.trim(set_.window);
      body.window.append(passage_->context.account, plain);
      body.end += plain.size();
      arm(body, set_.bodies->scan(body.cursor, plain, passage_->context.core), BODY_BUFFER);
      test_armed(body, false);
      return true;
    };
    const uint64_t before = message.body.end;
    if (!message.inflater && way_->needs.reads_bodies) {
      scan(bytes);
    } else if (message.inflater && !message.is_undecodable &&
               !message.inflater->feed(bytes, scan)) {
      message.is_undecodable = true;
      note_unreadable(way_->needs.blocks_bodies, "a body whose coding cannot be inspected");
    }
    // Some rules also read the stream itself.
    if (message.body.end == before) {
      test_armed(message.body, false);
    }
  }

  void test_armed(Watched& watched, bool is_whole) {
    has_body_text_ = false;
    for (auto item = watched.armed.begin(); item != watched.armed.end();) {
      const auto [number, until] = *item;
      const IpsRule& rule = set_.rules[number];
      const bool is_stale = until + set_.window <= watched.end && until != FOR_EVER;
      const bool is_due = !rule.awaits_end || is_whole || watched.end > set_.window;
      const bool is_match = is_due && matches(rule);
      if (is_match) {
        watched.matched.insert(std::ranges::lower_bound(watched.matched, number), number);
        findings_.push_back(number);
      }
      const bool is_settled = (rule.is_per_message && !rule.reads_raw && !rule.reads_body) ||
                              (is_established_ && !rule.is_established.value_or(true));
      const bool is_over =
          is_match || is_stale || is_settled || (rule.is_single && until != FOR_EVER);
      item = is_over ? watched.armed.erase(item) : std::next(item);
    }
  }

  // A rule that takes too long to test counts as met, unless it would let the traffic pass.
  bool matches(const IpsRule& rule) {
    if (rule.is_established.value_or(is_established_) != is_established_ ||
        (way_->needs.passes[is_established_ ? 1 : 0] && rule.action != Action::pass) ||
        (rule.needs_http && !dialogue_.has_request && !dialogue_.has_response)) {
      return false;
    }
    return std::ranges::all_of(rule.tests, [&](const IpsRule::Test& test) {
      const Finding finding = find(rule, test);
      return finding == Finding::yes ||
             (finding == Finding::too_hard && rule.action != Action::pass);
    });
  }

  Finding find(const IpsRule& rule, const IpsRule::Test& test) {
    if (test.buffer > BODY_BUFFER) {
      return find_in_head(rule, test);
    }
    const bool is_raw = test.buffer == RAW_BUFFER;
    const Watched& watched = is_raw ? way_->raw : way_->message->body;
    thread_local std::array<std::string, 2> texts;
    std::string& text = texts[test.buffer];
    if (!std::exchange(is_raw ? has_raw_text_ : has_body_text_, true)) {
      text.clear();
      watched.window.append_to(text);
    }
    if (text.empty()) {
      return Finding::no;
    }
    const Finding finding = test_all(test.conditions, {.bytes = text, .start = watched.start()});
    const uint64_t turn = way_->turn;
    if (finding != Finding::no || !is_raw || !rule.is_anchored || turn == 0) {
      return finding;
    }
    const uint64_t first = std::max(turn, watched.start());
    return test_all(
        test.conditions,
        {.bytes = std::string_view(text).substr(first - watched.start()), .start = first - turn});
  }

  // A server may go by any of several values, so only all of them together earn a `pass`.
  Finding find_in_head(const IpsRule& rule, const IpsRule::Test& test) {
    Finding finding = Finding::no;
    for (const std::string& text : head_buffer(test.buffer)) {
      finding = test_all(test.conditions, {.bytes = text});
      if (rule.action == Action::pass ? finding != Finding::yes : finding != Finding::no) {
        break;
      }
    }
    return finding;
  }

  void act() {
    if (!findings_.empty()) {
      act_on_findings();
    }
    const std::string_view unreadable = std::exchange(unreadable_, {});
    const std::vector<Rewrite> rewrites = std::exchange(rewrites_, {});
    if (is_passed_ || passage_->context.fate != Fate::open) {
      return;
    }
    if (!unreadable.empty()) {
      passage_->alert(unreadable, Alert::BLOCKED);
      passage_->context.refuse_unreadable();
      return;
    }
    size_t done = 0;
    for (const Rewrite& rewrite : rewrites) {
      passage_->pass(rewrite.start - std::exchange(done, rewrite.end));
      passage_->remove(rewrite.end - rewrite.start);
      passage_->insert(rewrite.text);
    }
  }

  void act_on_findings() {
    // The rules are in the order of their actions.
    std::ranges::sort(findings_);
    const Action action = set_.rules[findings_.front()].action;
    Context& context = passage_->context;
    is_passed_ = action == Action::pass;
    for (const unsigned number : is_passed_ ? std::vector<unsigned>() : findings_) {
      context.alerts.push_back({.author = context.author,
                                .direction = passage_->direction,
                                .text = set_.rules[number].record,
                                .kind = Alert::RECORD});
    }
    findings_.clear();
    if (action == Action::drop) {
      passage_->drop();
    } else if (action == Action::reject) {
      passage_->reset();
    }
  }

  // A head waits until it is whole, or its first line would arrive before its rules were tested.
  size_t held_bytes() {
    const Way& way = *way_;
    if (way.head_bytes == 0 || !(way.needs.blocks_http || keeps_to_http1_) ||
        !passage_->may_hold() || is_passed_ || !way.parser->is_likely_http()) [[likely]] {
      return 0;
    }
    const bool is_sure = way.parser->is_surely_http();
    if (passage_->is_ended && is_sure && way.needs.blocks_http) {
      passage_->reset();
    }
    return passage_->is_idle && !is_sure ? 0 : std::min(way.head_bytes, passage_->size());
  }

  const RuleSet& set_;
  Passage* passage_ = nullptr;  // of the call at hand, like the next three
  Way* way_ = nullptr;
  bool has_raw_text_ = false;
  bool has_body_text_ = false;
  bool is_prepared_ = false;
  bool keeps_to_http1_ = false;
  bool is_established_ = false;
  bool is_passed_ = false;
  Direction speaker_ = TO_SERVER;
  // What the call at hand has found to do.
  std::vector<unsigned> findings_;
  std::string_view unreadable_;
  std::vector<Rewrite> rewrites_;
  Connection connection_;
  Dialogue dialogue_;
  std::optional<Charge> charge_;
  std::array<Way, SIDES> ways_;
};

}  // namespace

std::unique_ptr<Handler> RuleSet::open(const Connection& connection) const {
  return std::make_unique<Inspector>(*this, connection);
}

}  // namespace p4chain::stream
