#include "stream/stack.hpp"

#include <stdexcept>

namespace p4chain::stream {
namespace {

// A slice of fewer bytes would cost more than their copy.
constexpr size_t SHORTEST_SLICE = 48;
// Functions that keep answering each other are stopped after these.
constexpr unsigned MAX_EXCHANGES = 64;

}  // namespace

void Passage::require_resizing(bool also) const {
  if (level_ != Level::resized || !also) {
    throw std::logic_error("the function may not do that here");
  }
}

void Passage::pass(size_t count) {
  count = std::min(count, in.size());
  if (count >= SHORTEST_SLICE || count == in.size()) {
    out.onward->take(in, count);
    return;
  }
  std::array<char, SHORTEST_SLICE> bytes;
  in.copy(0, count, bytes.data());
  out.onward->append(context.account, {bytes.data(), count});
  in.drop(count);
}

void Passage::remove(size_t count) {
  require_resizing();
  has_edited |= count != 0;
  in.drop(std::min(count, in.size()));
}

void Passage::insert(std::string_view bytes) {
  require_resizing();
  has_edited |= !bytes.empty();
  if (context.account.used() <= context.limits.session_bytes) {
    out.onward->append(context.account, bytes);
  } else {
    reset();
  }
}

void Passage::reply(std::string_view bytes) {
  require_resizing(out.back != nullptr);
  out.back->append(context.account, bytes);
}

void Passage::close() {
  require_resizing(out.back != nullptr);
  is_closed = true;
}

void Passage::alert(std::string_view message, Alert::Kind kind) {
  context.alerts.push_back({.author = context.author,
                            .direction = direction,
                            .text = std::string(message.substr(0, MAX_MESSAGE_BYTES)),
                            .kind = kind});
}

void Stack::add(Member member) {
  places_.push_back(std::make_unique<Place>());
  places_.back()->member = std::move(member);
}

void Stack::clear() {
  places_.clear();
  input_.clear();
  for (Side& side : sides_) {
    side.output.clear();
    side.has_ended = side.is_holding = false;
  }
  is_closed_ = false;
  has_replies_ = {};
}

void Stack::archive(Archive& archive) {
  Archive::require(archive.count(places_.size()) == places_.size());
  for (const std::unique_ptr<Place>& own : places_) {
    archive(own->held, own->seen, own->has_begun, own->has_ended, own->is_holding);
    own->member.movable().archive(archive, context_);
  }
  for (Side& side : sides_) {
    archive(side.output, side.has_ended, side.is_holding);
  }
  archive(input_, editor_, is_closed_, has_replies_);
}

std::vector<unsigned> Stack::authors() const {
  std::vector<unsigned> all;
  all.reserve(places_.size());
  for (const std::unique_ptr<Place>& own : places_) {
    all.push_back(own->member.author);
  }
  return all;
}

size_t Stack::held_bytes(unsigned side) const {
  size_t bytes = 0;
  for (const std::unique_ptr<Place>& own : places_) {
    bytes += own->held[side].size();
  }
  return bytes;
}

void Stack::run(unsigned side, Cue cue) {
  if (std::exchange(has_run_ahead_, false) || sides_[side].has_ended) {
    input_.clear();
    return;
  }
  before(side, 0).take(input_);
  run_both_ways(side, cue);
}

void Stack::run_both_ways(unsigned side, Cue cue) {
  run_from(side, 0, cue);
  for (unsigned turn = 0; has_replies_[side = 1 - side] && context_.fate == Fate::open; ++turn) {
    if (turn == MAX_EXCHANGES) {
      context_.fate = Fate::reset;
    } else {
      run_from(side, 0, {});
    }
  }
}

bool Stack::run_ahead(unsigned side, size_t count) {
  // While the input has the bytes, no others can come to lie in their place.
  before(side, 0).share(input_, 0, count);
  run_both_ways(side, {});
  Rope& output = sides_[side].output;
  const bool is_same = output.size() == count && output.piece(0).data() == input_.piece(0).data() &&
                       output.piece(0).size() == count;
  input_.clear();
  has_run_ahead_ = !is_same || sides_[side].is_holding || is_closed_ ||
                   !sides_[1 - side].output.empty() || context_.fate != Fate::open ||
                   !context_.alerts.empty() || context_.is_over_limit();
  if (!has_run_ahead_) {
    input_.take(output);
  }
  return !has_run_ahead_;
}

bool Stack::would_pass(unsigned side, size_t step) {
  const Direction direction = direction_of(side);
  const std::string_view bytes = input_.piece(0);
  bool passes = !is_closed_ && sides_[0].output.empty() && sides_[1].output.empty();
  for (size_t next = 0; passes && next < places_.size(); ++next) {
    const Member& member = place(side, next).member;
    try {
      passes = !member.wants(direction) ||
               (member.is_movable && member.movable().would_pass(direction, bytes, step, context_));
    } catch (...) {
      context_.author = member.author;
      context_.fate = Fate::reset;
      passes = false;
    }
  }
  return sides_[side].is_skimming = passes;
}

void Stack::note_passed(unsigned side) {
  const Direction direction = direction_of(side);
  for (const std::unique_ptr<Place>& each : places_) {
    if (each->member.wants(direction)) {
      each->member.movable().note_passed(direction, input_);
    }
  }
}

void Stack::run_alone(unsigned side, Cue cue, size_t first) {
  before(side, first).take(input_);
  for (size_t step = first; step < places_.size() && context_.fate == Fate::open; ++step) {
    call(side, step, cue);
    before(side, step + 1).take(before(side, step));
  }
  for (size_t step = first; step < places_.size(); ++step) {
    before(side, step).clear();
  }
}

void Stack::run_from(unsigned side, size_t step, Cue cue) {
  bool is_holding = false;
  has_replies_[side] = false;
  for (; step < places_.size() && context_.fate == Fate::open; ++step) {
    Place& own = place(side, step);
    const bool is_due = own.held[side].size() != own.seen[side] || !own.has_begun[side] ||
                        cue.is_ended || (cue.is_idle && own.is_holding[side]);
    if (own.has_ended[side]) {
      own.held[side].clear();
      continue;
    }
    if (is_due && call(side, step, cue) && !std::exchange(is_closed_, true)) {
      own.held[side].clear();
      cue.is_ended = true;
      run_from(1 - side, places_.size() - step, cue);
    }
    own.has_ended[side] = cue.is_ended;
    is_holding |= own.is_holding[side];
  }
  sides_[side].is_holding = is_holding && !cue.is_ended;
  sides_[side].has_ended |= cue.is_ended;
}

bool Stack::call(unsigned side, size_t step, Cue cue) {
  Place& own = place(side, step);
  const Member& member = own.member;
  Rope& back = before(1 - side, places_.size() - step);
  const size_t replied = back.size();
  Passage passage(context_, own.held[side],
                  {.onward = &before(side, step + 1), .back = is_duplex ? &back : nullptr},
                  member.level);
  passage.direction = direction_of(side);
  passage.is_ended = cue.is_ended;
  passage.is_idle = cue.is_idle;
  const bool is_wanted = member.wants(passage.direction);
  if (is_wanted) {
    context_.author = member.author;
    try {
      member.handler->on_data(passage);
    } catch (...) {
      passage.reset();
    }
  }
  if (!passage.is_closed && (!is_wanted || cue.is_ended || !passage.may_hold())) {
    passage.out.onward->take(passage.in);
  }
  if (passage.has_edited) {
    editor_ = member.author;
  }
  has_replies_[1 - side] |= back.size() != replied;
  own.seen[side] = passage.in.size();
  own.has_begun[side] = true;
  own.is_holding[side] = passage.is_holding || !passage.in.empty();
  return passage.is_closed;
}

}  // namespace p4chain::stream
