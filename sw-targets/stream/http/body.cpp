#include "stream/http/body.hpp"

#include <charconv>

namespace p4chain::stream {

Body::Body(Context& context, HttpParser& parser, Rope& raw_head, Direction direction)
    : handlers(context), context_(context), parser_(parser), framing_(parser.framing) {
  handlers.is_turned = direction == TO_CLIENT;
  raw_head_.take(raw_head);
}

// The offsets in a part of a resource would no longer be true.
bool Body::takes(const HttpParser& parser) {
  return parser.framing != Framing::none && coding_of(parser.head) != Coding::other &&
         parser.head.status != 206 && !parser.head.get("Content-Range");
}

bool Body::is_too_long(const HttpParser& parser) {
  return parser.head.is_request && parser.head.is_old() && parser.length > MAX_HELD_BODY;
}

void Body::begin(Rope& out) {
  Head& head = parser_.head;
  if (const Coding coding = coding_of(head); coding != Coding::identity) {
    inflater_.emplace(context_.account, coding);
    deflater_.emplace(context_.account, coding);
  }
  for (const char* name : {"Content-MD5", "Digest", "Content-Digest", "Repr-Digest"}) {
    head.remove(name);
  }
  is_held_ = framing_ == Framing::sized;
  if (!is_held_) {
    head.remove("Content-Length");
    write_head(out);
  } else if (parser_.length > MAX_HELD_BODY) {
    stop_holding(out);
  }
}

void Body::stop_holding(Rope& out) {
  Head& head = parser_.head;
  const bool may_chunk = !head.is_old() && !parser_.request.is_old;
  if (!may_chunk && head.is_request) {
    return;
  }
  is_held_ = false;
  framing_ = may_chunk ? Framing::chunked : Framing::until_close;
  head.remove("Content-Length");
  head.set(may_chunk ? "Transfer-Encoding" : "Connection", may_chunk ? "chunked" : "close");
  write_head(out);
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
    in.drop(count);
    context_.fate = is_sound ? context_.fate : Fate::reset;
  }
  if (is_held_ && ready_.size() > 2 * MAX_HELD_BODY) {
    stop_holding(out);
  }
}

void Body::run(Cue cue) {
  handlers.run(0, cue);
  if (deflater_) {
    encode(Z_NO_FLUSH);
  } else {
    ready_.take(handlers.output(0));
  }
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
  if (cue.is_idle || cue.is_ended) {
    run({.is_idle = true});
    is_flushed_ = false;
  }
  if (is_held_ && cue.is_idle) {
    stop_holding(out);
  }
  if (!is_held_ && !std::exchange(is_flushed_, true)) {
    encode(Z_SYNC_FLUSH);
    write_ready(out);
  }
}

void Body::write_ready(Rope& out) {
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

void Body::end(Rope& out) {
  run({.is_ended = true});
  // A body that was cut short must not come to look whole.
  encode(!inflater_ || inflater_->is_whole() ? Z_FINISH : Z_SYNC_FLUSH);
  if (is_held_) {
    if (ready_.size() != parser_.length) {
      parser_.head.set("Content-Length", std::to_string(ready_.size()));
    }
    write_head(out);
  }
  write_ready(out);
  if (framing_ == Framing::chunked) {
    out.append(context_.account, trailers_.empty() ? "0\r\n\r\n" : "0\r\n");
    out.take(trailers_);
  }
}

}  // namespace p4chain::stream
