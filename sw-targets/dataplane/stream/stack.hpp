// Handlers one after another: what one passes is what the next one sees.
#pragma once

#include <vector>

#include "sdk/stream_function.hpp"
#include "stream/archive.hpp"

namespace p4chain::stream {

// The two ways that a session's packets go. Side 0 is that of its first.
inline constexpr unsigned SIDES = 2;
inline constexpr uint8_t BOTH_DIRECTIONS = 3;
inline constexpr size_t MAX_MESSAGE_BYTES = 1024;

// A session with less is never ended for the sake of the limit on all.
inline constexpr ptrdiff_t SMALL_SESSION_BYTES = 32 << 10;

enum class Fate : uint8_t { open, dropped, reset };

struct Limits {
  ptrdiff_t total_bytes = 0;
  ptrdiff_t session_bytes = 0;
  bool passes_beyond = false;
  bool checks_sums = true;
  uint32_t backlog = 0;  // half-open connections, beyond which SYNs get cookies
  uint64_t idle_time = 0;
};

struct Alert {
  // As p4chain/reports.py reads them. A record is JSON.
  enum Kind : char { RECORD = 'R', MESSAGE = 'M', BLOCKED = 'B' };

  unsigned author;
  Direction direction;
  std::string text;
  Kind kind;
};

// What all the layers and handlers of one session share.
struct Context {
  [[nodiscard]] bool is_over_limit() const {
    // Those that take next to nothing are not to blame.
    return account.used() > limits.session_bytes ||
           (account.used() > SMALL_SESSION_BYTES && Account::total() > limits.total_bytes);
  }

  void refuse_unreadable() {
    fate = Fate::reset;
    is_unreadable = true;
  }

  Account account{};
  Limits limits{};
  unsigned core = 0;
  unsigned author = 0;  // the function that is at work, or that decided the fate
  Fate fate = Fate::open;
  bool is_unreadable = false;  // that is the reason for its fate
  uint64_t now = 0;
  // Its SYN ended a session with streams. The receiver may still have that connection, and must
  // not get its next bytes as the start of a new one.
  bool needs_handshake = false;
  bool is_replay = false;
  std::vector<Alert> alerts{};
  // Bytes in which the FPGA has found none of the strings of the automaton with that name.
  uint16_t cleared_by = 0;
  std::string_view cleared{};
};

// Where a handler's work goes.
struct Outlets {
  Rope* onward = nullptr;
  Rope* back = nullptr;  // null where it can neither reply nor close
};

// One call of a handler.
class Passage final : public Stream {
 public:
  Passage(Context& shared, Rope& bytes, Outlets outlets, Level level)
      : context(shared), in(bytes), out(outlets), level_(level) {}

  [[nodiscard]] size_t size() const override { return in.size(); }
  [[nodiscard]] std::string_view piece(size_t at) const override {
    return at < in.size() ? in.piece(at) : std::string_view();
  }
  void pass(size_t count) override;
  void remove(size_t count) override;
  void insert(std::string_view bytes) override;
  void reply(std::string_view bytes) override;
  void close() override;
  void reset() override { context.fate = Fate::reset; }
  void drop() override { context.fate = Fate::dropped; }
  void alert(std::string_view message) override { alert(message, Alert::MESSAGE); }
  void alert(std::string_view message, Alert::Kind kind);
  [[nodiscard]] bool may_hold() const { return level_ >= Level::held; }

  Context& context;
  Rope& in;
  Outlets out;
  bool is_closed = false;
  bool has_edited = false;
  bool is_holding = false;  // the handler holds bytes of its own, which it would let go when idle

 private:
  void require_resizing(bool also = true) const;

  Level level_;
};

// Every Stream is one.
inline Passage& passage_of(Stream& stream) {
  return static_cast<Passage&>(stream);  // NOLINT(*-static-cast-downcast)
}

// One whose state can go to another server. All are, but for those of users' own functions.
class MovableHandler : public Handler {
 public:
  virtual void archive(Archive& archive, Context& context) = 0;
  // Whether it would pass the next bytes at once and do nothing else, if they came in pieces of
  // `step`. They are sure to come next: to `on_data`, or after a yes perhaps to `note_passed`.
  virtual bool would_pass(Direction /*direction*/, std::string_view /*bytes*/, size_t /*step*/,
                          Context& /*context*/) {
    return false;
  }
  virtual void note_passed(Direction /*direction*/, const Rope& /*bytes*/) {}
};

struct Cue {
  bool is_ended = false;
  bool is_idle = false;
};

class Stack {
 public:
  struct Member {
    std::unique_ptr<Handler> handler;
    unsigned author;
    Level level;
    uint8_t directions;  // a bit for each
    bool is_movable = false;

    [[nodiscard]] bool wants(Direction direction) const {
      return (directions >> direction & 1U) != 0;
    }
    [[nodiscard]] MovableHandler& movable() const {
      return static_cast<MovableHandler&>(*handler);  // NOLINT(*-static-cast-downcast)
    }
  };

  explicit Stack(Context& context) : context_(context) {}

  // In the order of the forward side, which is to the server unless the stack `is_turned`.
  void add(Member member);

  // Takes what is in `input(side)`, and adds to both sides' `output`.
  void run(unsigned side, Cue cue);
  // The same for the first `count` bytes of an input in one piece. Gives whether they came out as
  // they were, with nothing else happening, and then leaves them as the input. If not, the next
  // `run` must be given the same bytes, and finds its work done.
  [[gnu::noinline]] bool run_ahead(unsigned side, size_t count);
  // Put the handlers' questions of these names to all, for an input in one piece.
  bool would_pass(unsigned side, size_t step);
  void note_passed(unsigned side);
  // Whether the last answer was yes.
  [[nodiscard]] bool is_skimming(unsigned side) const { return sides_[side].is_skimming; }
  // For payloads that stand alone. Gives the same to the members from `first` on.
  void run_alone(unsigned side, Cue cue, size_t first = 0);
  void clear();
  // The reader has added the same members, all of which are movable.
  void archive(Archive& archive);
  [[nodiscard]] std::vector<unsigned> authors() const;

  Rope& input() { return input_; }
  Rope& output(unsigned side) { return sides_[side].output; }
  [[nodiscard]] bool has_ended(unsigned side) const { return sides_[side].has_ended; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] bool is_holding(unsigned side) const { return sides_[side].is_holding; }
  [[nodiscard]] size_t held_bytes(unsigned side) const;
  // The latest function to have inserted or removed bytes.
  [[nodiscard]] std::optional<unsigned> editor() const { return editor_; }

  bool is_turned = false;
  bool is_duplex = false;  // or else the handlers can neither reply nor close

 private:
  struct Place {
    Member member;
    std::array<Rope, SIDES> held{};
    std::array<size_t, SIDES> seen{};  // of what it holds
    std::array<bool, SIDES> has_begun{};
    std::array<bool, SIDES> has_ended{};
    std::array<bool, SIDES> is_holding{};
  };

  struct Side {
    Rope output;
    bool has_ended = false;
    bool is_holding = false;
    bool is_skimming = false;
  };

  Place& place(unsigned side, size_t step) {
    return *places_[side == 0 ? step : places_.size() - 1 - step];
  }
  Rope& before(unsigned side, size_t step) {
    return step < places_.size() ? place(side, step).held[side] : sides_[side].output;
  }
  [[nodiscard]] Direction direction_of(unsigned side) const {
    return static_cast<Direction>(side ^ unsigned{is_turned});
  }
  void run_both_ways(unsigned side, Cue cue);
  void run_from(unsigned side, size_t step, Cue cue);
  // Gives whether it closed the connection.
  bool call(unsigned side, size_t step, Cue cue);

  Context& context_;
  std::vector<std::unique_ptr<Place>> places_;
  Rope input_;
  std::array<Side, SIDES> sides_;
  std::optional<unsigned> editor_;
  bool is_closed_ = false;
  bool has_run_ahead_ = false;
  std::array<bool, SIDES> has_replies_{};
};

}  // namespace p4chain::stream
