// Tells what each byte of one direction of an HTTP/1 connection is (RFC 9112). It takes what
// servers take, and tells of what two of them could read in different ways.
#pragma once

#include <cstdint>

#include "stream/fifo.hpp"
#include "stream/http/head.hpp"

namespace p4chain::stream {

inline constexpr size_t MAX_HEAD_BYTES = 64 << 10;

// What the two directions' parsers know of each other.
struct Dialogue {
  struct ByteRange {
    uint32_t first;
    uint32_t last;
  };

  struct Request {
    bool is_head = false;
    bool is_connect = false;
    bool is_old = false;
    bool may_upgrade = false;
    std::optional<ByteRange> range{};  // that it asked for, if the server was not told
  };

  // What a CONNECT tunnels is like a new connection: HTTP, or any other protocol.
  [[nodiscard]] bool is_http() const { return has_request && !is_after_connect; }

  Fifo<Request> unanswered;
  bool has_request = false;
  bool has_response = false;
  bool is_after_connect = false;
  bool is_other_protocol = false;  // from the next message on
  bool is_http2 = false;

  void archive(Archive& archive) {
    archive(unanswered, has_request, has_response, is_after_connect, is_other_protocol, is_http2);
  }
};

enum class Framing : uint8_t { none, sized, chunked, until_close };

class HttpParser {
 public:
  enum class Part : uint8_t {
    head_start,  // of a head that is not whole yet
    head,        // the last of it
    body,
    framing,
    trailer,
    opaque,  // no HTTP: this, any `head_start` just before it, and all that follows
    malformed,
  };

  struct Step {
    Part part;
    size_t size;
    bool ends_message = false;
  };

  // After a fault, a strict one reads no more. A lenient one reads a faulty head as well as it can,
  // and after other faults looks for the next message.
  enum class Manner : uint8_t { strict, lenient };

  HttpParser(Dialogue& dialogue, bool reads_requests, Manner manner = Manner::strict)
      : dialogue_(dialogue),
        reads_requests_(reads_requests),
        is_lenient_(manner == Manner::lenient) {}

  // Takes the first of these bytes, of which there is at least one.
  Step next(std::string_view bytes);

  // These are about the latest head.
  Head head;
  Framing framing = Framing::none;
  uint64_t length = 0;
  Dialogue::Request request{};  // itself, or the one that it answers
  bool is_faulty = false;
  [[nodiscard]] std::string_view raw_head() const { return text_; }
  [[nodiscard]] bool opens_tunnel() const {
    return head.status == 101 ? request.may_upgrade : request.is_connect && head.status / 100 == 2;
  }

  [[nodiscard]] bool is_between_messages() const { return state_ == State::start; }
  [[nodiscard]] bool is_in_head() const { return state_ == State::head; }
  [[nodiscard]] bool is_in_body() const { return state_ > State::head && state_ < State::opaque; }
  [[nodiscard]] bool is_done() const { return state_ >= State::opaque && !resumes(); }
  // Of a head that has begun: whether it could not be another protocol, and whether that is
  // unlikely.
  [[nodiscard]] bool is_surely_http() const;
  [[nodiscard]] bool is_likely_http() const;
  [[nodiscard]] size_t memory() const;

  void archive(Archive& archive) {
    archive(head, framing, length, request, is_faulty, state_, text_, line_start_, chunk_line_,
            left_);
  }

 private:
  enum class State : uint8_t {
    lost,  // until the line ends
    start,
    head,
    sized,
    until_close,
    chunk_size,
    chunk,
    chunk_end,
    trailer,
    opaque,
    failed
  };

  // A request is to be answered in HTTP, whatever the server has said before.
  [[nodiscard]] bool resumes() const {
    return is_lenient_ && !reads_requests_ && !dialogue_.unanswered.empty() &&
           !dialogue_.is_other_protocol;
  }
  // Notes a fault of the head. Gives whether to read on.
  bool tolerates_fault() {
    is_faulty = true;
    return is_lenient_;
  }

  Step start(std::string_view bytes);
  Step read_head(std::string_view bytes);
  std::optional<Step> read_head_line(size_t size, size_t at_hand);
  [[nodiscard]] bool could_be_first_line() const;
  bool read_request_line(std::string_view line);
  bool read_status_line(std::string_view line);
  bool read_field(std::string_view line);
  Step end_head(size_t size);
  bool frame_request();
  bool frame_response();
  bool frame_by_fields();
  Step read_chunk_line(std::string_view bytes);
  bool read_chunk_size(std::string_view line);
  // Of the bytes at hand, `size` have been read.
  Step other_protocol(size_t size, size_t at_hand);
  Step fail(size_t size);

  Dialogue& dialogue_;
  bool reads_requests_;
  bool is_lenient_;
  State state_ = State::start;
  std::string text_;
  size_t line_start_ = 0;
  std::string chunk_line_;
  uint64_t left_ = 0;
};

}  // namespace p4chain::stream
