// A body that handlers edit, and the mending of its message: Content-Length, chunks and coding.
#pragma once

#include "stream/http/coding.hpp"
#include "stream/http/parser.hpp"
#include "stream/stack.hpp"

namespace p4chain::stream {

// So much of a body is held to learn its new length, however long that takes.
inline constexpr size_t MAX_HELD_BODY = 256 << 10;

class Body {
 public:
  // `raw_head` is taken over. The parser keeps this message's head until the body ends.
  Body(Context& context, HttpParser& parser, Rope& raw_head, Direction direction);

  // Whether it can mend a message with this head.
  static bool takes(const HttpParser& parser);

  // Call it after adding the handlers.
  void begin(Rope& out);
  void feed(Rope& in, size_t count, Rope& out);
  void feed_trailer(Rope& in, size_t count) { trailers_.take(in, count); }
  // Call it after the last `feed` of a packet.
  void pause(Cue cue, Rope& out);
  void end(Rope& out);

  [[nodiscard]] bool holds_head() const { return is_held_; }
  // An edit has changed a length that had to stay. No more of the body goes out.
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] bool is_holding() const { return is_held_ || handlers.is_holding(0); }
  // The receiver learns of its end only by the connection's.
  [[nodiscard]] bool needs_close() const { return framing_ == Framing::until_close && !is_held_; }

  // The reader has added the same handlers. zlib cannot give out its state.
  void archive(Archive& archive) {
    archive.is_pinned |= inflater_.has_value();
    archive(handlers, framing_, is_held_, keeps_length_, is_flushed_, fed_, made_, raw_head_,
            ready_, trailers_);
    archive.time(began_at_);
  }

  Stack handlers;
  bool may_chunk_request = false;  // even if no edit has changed its length

 private:
  void run(Cue cue);
  void encode(int flush);
  [[nodiscard]] bool has_same_length() const;
  [[nodiscard]] bool may_hold_on() const;
  void stop_holding(Rope& out);
  void keep_length(Rope& out);
  void remove_digests();
  void mend_held();
  void cut_to(Dialogue::ByteRange range);
  void write_head(Rope& out);
  void write_ready(Rope& out);

  Context& context_;
  HttpParser& parser_;
  Framing framing_;  // as it leaves
  bool is_held_ = false;
  bool keeps_length_ = false;
  bool has_failed_ = false;
  bool is_flushed_ = true;
  uint64_t began_at_;
  // The decoded bytes that the handlers have been given, and have given back.
  uint64_t fed_ = 0;
  uint64_t made_ = 0;
  Rope raw_head_;
  Rope coded_;  // as it came, while it may still leave so
  Rope ready_;
  Rope trailers_;
  std::optional<Inflater> inflater_;
  std::optional<Deflater> deflater_;
};

}  // namespace p4chain::stream
