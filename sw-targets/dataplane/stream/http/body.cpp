#include "stream/http/body.hpp"

#include <charconv>

namespace p4chain::stream {
namespace {

// The offsets in a part of a resource must stay true.
bool is_partial(const Head& head) {
  const std::optional<std::string> range = head.get("Content-Range");
  return range ? lowered(*range).starts_with("bytes") : head.status == 206;
}

}  // namespace

Body::Body(Context& context, HttpParser& parser, Rope& raw_head, Direction direction)
    : handlers(context),
      context_(context),
      parser_(parser),
      framing_(parser.framing),
      began_at_(context.now) {
  handlers.is_turned = direction == TO_CLIENT;
  raw_head_.take(raw_head);
}

bool Body::takes(const HttpParser& parser) {
  if (parser.framing == Framing::none) {
    return false;
  }
  const Coding coding = coding_of(parser.head);
  return coding == Coding::identity || (coding != Coding::other && !is_partial(parser.head));
}

void Body::begin(Rope& out) {
  Head& head = parser_.head;
  if (const Coding coding = coding_of(head); coding != Coding::identity) {
    inflater_.emplace(context_.account, coding);
    deflater_.emplace(context_.account, coding);
  }
  // Its own coding of the same text differs from one time to the next.
  if (inflater_ || head.status != 200) {
    parser_.request.range.reset();
  }
  if (framing_ != Framing::sized) {
    head.remove("Content-Length");
  }
  if (is_partial(head)) {
    keep_length(out);
  } else if (framing_ != Framing::sized) {
    remove_digests();
    write_head(out);
  } else if (is_held_ = true; !may_hold_on()) {
    stop_holding(out);
  }
}

bool Body::has_same_length() const {
  return inflater_ ? !handlers.editor() : fed_ == made_ + handlers.held_bytes(0);
}

// Many servers refuse a chunked request, and a range needs the whole length, so those two are held
// longer. The head must not wait for long, though, or the server would give up.
bool Body::may_hold_on() const {
  const Head& head = parser_.head;
  const bool has_room = ready_.size() <= 2 * MAX_HELD_BODY;
  if (has_room && parser_.length <= MAX_HELD_BODY) {
    return true;
  }
  const Limits& limits = context_.limits;
  const bool fits = std::cmp_less(parser_.length, limits.session_bytes / 2);
  const bool is_worth_it = head.is_request ? !may_chunk_request && (fits || has_same_length())
                                           : fits && parser_.request.range;
  const bool can_afford = context_.account.used() < limits.session_bytes / 2 &&
                          Account::total() < limits.total_bytes / 2 &&
                          context_.now < began_at_ + limits.idle_time;
  return is_worth_it && (can_afford || (has_room && fed_ <= MAX_HELD_BODY));
}

void Body::stop_holding(Rope& out) {
  Head& head = parser_.head;
  const bool may_chunk = !head.is_old() && !parser_.request.is_old;
  is_held_ = false;
  if (head.is_request && (!may_chunk || (has_same_length() && !may_chunk_request))) {
    keep_length(out);
    return;
  }
  coded_.clear();
  framing_ = may_chunk ? Framing::chunked : Framing::until_close;
  remove_digests();
  head.remove("Content-Length");
  head.set(may_chunk ? "Transfer-Encoding" : "Connection", may_chunk ? "chunked" : "close");
  write_head(out);
}

void Body::keep_length(Rope& out) {
  keeps_length_ = true;
  has_failed_ = !has_same_length();
  if (deflater_) {
    deflater_.reset();
    ready_.clear();
  }
  if (handlers.editor()) {
    remove_digests();
  }
  if (!has_failed_) {
    write_head(out);
  }
}

void Body::remove_digests() {
  for (const char* name : {"Content-MD5", "Digest", "Content-Digest", "Repr-Digest"}) {
    parser_.head.remove(name);
  }
}

void Body::write_head(Rope& out) {
  if (parser_.head.is_edited) {
    out.append(context_.account, parser_.head.text());
    raw_head_.clear();
  }
  out.take(raw_head_);
}

void Body::feed(Rope& in, size_t count, Rope& out) {
  is_flushed_ = false;
  if (!inflater_) {
    handlers.input().take(in, count);
    run({});
  } else {
    const bool is_sound =
        inflater_->feed(in.piece(0).substr(0, count), [&](std::string_view bytes) {
          handlers.input().append(context_.account, bytes);
          run({});
          return context_.fate == Fate::open;
        });
    if (is_held_ || keeps_length_) {
      coded_.share(in, 0, count);
    }
    in.drop(count);
    context_.fate = is_sound ? context_.fate : Fate::reset;
  }
  if (is_held_ && !may_hold_on()) {
    stop_holding(out);
  }
}

void Body::run(Cue cue) {
  fed_ += handlers.input().size();
  handlers.run(0, cue);
  made_ += handlers.output(0).size();
  if (deflater_) {
    encode(Z_NO_FLUSH);
  } else if (inflater_) {
    handlers.output(0).clear();
  } else {
    ready_.take(handlers.output(0));
  }
  has_failed_ |= keeps_length_ && !has_same_length();
}

void Body::encode(int flush) {
  const auto keep = [this](std::string_view bytes) {
    ready_.append(context_.account, bytes);
    return true;
  };
  for (Rope& plain = handlers.output(0); deflater_ && !plain.empty();) {
    const std::string_view piece = plain.piece(0);
    deflater_->feed(piece, Z_NO_FLUSH, keep);
    plain.drop(piece.size());
  }
  if (deflater_ && flush != Z_NO_FLUSH) {
    deflater_->feed({}, flush, keep);
  }
}

void Body::pause(Cue cue, Rope& out) {
  // The rest of a body with a length is sure to come, so a pause need not cut a match in two.
  if (cue.is_ended || (cue.is_idle && parser_.framing != Framing::sized)) {
    run({.is_idle = true});
  }
  is_flushed_ &= !cue.is_idle && !cue.is_ended;
  if (is_held_ && cue.is_idle && !(parser_.head.is_request && may_hold_on())) {
    stop_holding(out);
  }
  if (!is_held_ && !std::exchange(is_flushed_, true)) {
    encode(Z_SYNC_FLUSH);
    write_ready(out);
  }
}

void Body::write_ready(Rope& out) {
  if (has_failed_) {
    return;
  }
  ready_.take(coded_);
  if (framing_ != Framing::chunked || ready_.empty()) {
    out.take(ready_);
    return;
  }
  std::array<char, 20> digits;
  out.append(context_.account,
             {digits.data(), std::to_chars(digits.begin(), digits.end(), ready_.size(), 16).ptr});
  out.append(context_.account, "\r\n");
  out.take(ready_);
  out.append(context_.account, "\r\n");
}

void Body::mend_held() {
  if (handlers.editor()) {
    remove_digests();
    coded_.clear();
  } else if (inflater_) {
    ready_.clear();
    ready_.take(coded_);
  }
  if (const auto range = parser_.request.range) {
    cut_to(*range);
  }
  if (ready_.size() != parser_.length) {
    parser_.head.set("Content-Length", std::to_string(ready_.size()));
  }
}

void Body::cut_to(Dialogue::ByteRange range) {
  Head& head = parser_.head;
  const size_t whole = ready_.size();
  const size_t end = std::min(size_t{range.last} + 1, whole);
  Rope part;
  std::string span = "*";
  if (range.first < end) {
    part.share(ready_, range.first, end - range.first);
    span = std::to_string(range.first) + "-" + std::to_string(end - 1);
  }
  head.line = head.version + (part.empty() ? " 416 Range Not Satisfiable" : " 206 Partial Content");
  head.set("Content-Range", "bytes " + span + "/" + std::to_string(whole));
  remove_digests();
  ready_.clear();
  ready_.take(part);
}

void Body::end(Rope& out) {
  run({.is_ended = true});
  // A body that was cut short must not come to look whole.
  encode(!inflater_ || inflater_->is_whole() ? Z_FINISH : Z_SYNC_FLUSH);
  if (is_held_) {
    mend_held();
    write_head(out);
  }
  write_ready(out);
  if (framing_ == Framing::chunked && !has_failed_) {
    out.append(context_.account, trailers_.empty() ? "0\r\n\r\n" : "0\r\n");
    out.take(trailers_);
  }
}

}  // namespace p4chain::stream
