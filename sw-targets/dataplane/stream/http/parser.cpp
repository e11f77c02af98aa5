#include "stream/http/parser.hpp"

#include <algorithm>
#include <array>

#include "stream/http/negotiation.hpp"

namespace p4chain::stream {
namespace {

constexpr size_t MAX_FIELDS = 512;
constexpr size_t MAX_METHOD_BYTES = 24;
constexpr size_t MAX_UNANSWERED = 4096;
constexpr std::string_view BLANKS = " \t";
constexpr std::string_view STATUS_START = "HTTP/";
constexpr std::string_view HTTP2_PREFACE = "PRI * HTTP/2.0";
constexpr auto METHODS = std::to_array<std::string_view>(
    {"GET ", "HEAD ", "POST ", "PUT ", "DELETE ", "CONNECT ", "OPTIONS ", "TRACE ", "PATCH "});

bool is_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return letter > ' ' && letter < '\x7F' &&
           std::string_view(R"x("(),/:;<=>?@[\]{})x").find(letter) == std::string_view::npos;
  });
}

bool is_version(std::string_view text) {
  return text.size() >= 8 && is_same_word(text.substr(0, 7), "HTTP/1.") &&
         text.find_first_not_of("0123456789", 7) == std::string_view::npos;
}

// Later minor versions are read as 1.1.
std::string_view version_of(std::string_view text) {
  return text.find_first_not_of('0', 7) == std::string_view::npos ? "HTTP/1.0" : "HTTP/1.1";
}

std::string_view first_word(std::string_view text) {
  return text.substr(0, text.find_first_of(BLANKS));
}

std::string_view without_line_end(std::string_view line) {
  line.remove_suffix(line.ends_with("\r\n") ? 2 : 1);
  return line;
}

}  // namespace

HttpParser::Step HttpParser::next(std::string_view bytes) {
  switch (state_) {
    case State::lost: {
      const size_t end = bytes.find('\n');
      state_ = end == std::string_view::npos ? State::lost : State::start;
      return {.part = Part::malformed, .size = std::min(end, bytes.size() - 1) + 1};
    }
    case State::start:
      return start(bytes);
    case State::head:
      return read_head(bytes);
    case State::sized:
    case State::chunk: {
      const size_t size = std::min<uint64_t>(left_, bytes.size());
      left_ -= size;
      if (left_ == 0) {
        state_ = state_ == State::sized ? State::start : State::chunk_end;
      }
      return {.part = Part::body, .size = size, .ends_message = state_ == State::start};
    }
    case State::until_close:
      return {.part = Part::body, .size = bytes.size()};
    case State::opaque:
      if (resumes()) {
        state_ = State::start;
        return start(bytes);
      }
      return {.part = Part::opaque, .size = bytes.size()};
    case State::failed:
      return {.part = Part::malformed, .size = bytes.size()};
    default:
      return read_chunk_line(bytes);
  }
}

HttpParser::Step HttpParser::start(std::string_view bytes) {
  if (dialogue_.is_other_protocol) {
    state_ = State::opaque;
    return next(bytes);
  }
  if (const size_t blank = std::min(bytes.find_first_not_of("\r\n \t"), bytes.size()); blank != 0) {
    return {.part = Part::framing, .size = blank};
  }
  state_ = State::head;
  head = {};
  head.is_request = reads_requests_;
  is_faulty = false;
  text_.clear();
  line_start_ = 0;
  return read_head(bytes);
}

HttpParser::Step HttpParser::read_head(std::string_view bytes) {
  for (size_t size = 0; size < bytes.size();) {
    const size_t end = std::min(bytes.find('\n', size), bytes.size() - 1) + 1;
    text_ += bytes.substr(size, std::min(end - size, MAX_HEAD_BYTES + 1));
    size = end;
    if (line_start_ == 0 && !could_be_first_line()) {
      return other_protocol(size, bytes.size());
    }
    if (text_.size() > MAX_HEAD_BYTES && line_start_ != 0) {
      return tolerates_fault() ? end_head(size) : fail(size);
    }
    if (text_.size() > MAX_HEAD_BYTES) {
      return is_likely_http() ? fail(size) : other_protocol(size, bytes.size());
    }
    if (!text_.ends_with('\n')) {
      break;
    }
    if (const std::optional<Step> step = read_head_line(size, bytes.size())) {
      return *step;
    }
  }
  return {.part = Part::head_start, .size = bytes.size()};
}

// Gives nothing if the head goes on. Of the bytes at hand, `size` end the line.
std::optional<HttpParser::Step> HttpParser::read_head_line(size_t size, size_t at_hand) {
  const std::string_view line = without_line_end(std::string_view(text_).substr(line_start_));
  const bool is_first = line_start_ == 0;
  if (is_first && !(reads_requests_ ? read_request_line(line) : read_status_line(line))) {
    dialogue_.is_http2 |= line == HTTP2_PREFACE;
    // Servers are lenient with a line that names HTTP.
    const std::string text = lowered(line);
    const bool names_http =
        text.find("http/1") != std::string::npos || text.find(" http/") != std::string::npos;
    if (line == HTTP2_PREFACE || !names_http || !is_surely_http()) {
      return other_protocol(size, at_hand);
    }
    if (!reads_requests_ || !tolerates_fault()) {
      return fail(size);
    }
    head.target.resize(first_word(head.target).size());
    head.version = "HTTP/1.1";
  }
  line_start_ = text_.size();
  const bool is_sound = is_first || line.empty() || read_field(line);
  if ((!is_sound || line.find_first_of(std::string_view("\r\0", 2)) != std::string_view::npos) &&
      !tolerates_fault()) {
    return fail(size);
  }
  if (line.empty() || head.version.empty()) {
    return end_head(size);
  }
  return std::nullopt;
}

bool HttpParser::could_be_first_line() const {
  const std::string_view text = std::string_view(text_).substr(0, MAX_METHOD_BYTES + 1);
  if (!reads_requests_) {
    return is_same_word(text.substr(0, STATUS_START.size()), STATUS_START.substr(0, text.size()));
  }
  return is_token(first_word(text)) && first_word(text).size() <= MAX_METHOD_BYTES;
}

bool HttpParser::is_surely_http() const {
  if (line_start_ != 0 || (reads_requests_ ? dialogue_.is_http() : !dialogue_.unanswered.empty())) {
    return true;
  }
  return reads_requests_ && std::ranges::any_of(METHODS, [this](std::string_view method) {
           return text_.starts_with(method);
         });
}

bool HttpParser::is_likely_http() const {
  const std::string_view word = first_word(std::string_view(text_).substr(0, MAX_METHOD_BYTES));
  return is_surely_http() || (reads_requests_ && std::ranges::all_of(word, [](char letter) {
                                return (letter >= 'A' && letter <= 'Z') || letter == '-' ||
                                       letter == '_';
                              }));
}

bool HttpParser::read_request_line(std::string_view line) {
  head.line = line;
  head.method = first_word(line);
  const std::string_view rest = trimmed(line.substr(head.method.size()));
  const size_t blank = rest.find_last_of(BLANKS);
  if (blank != std::string_view::npos && is_version(rest.substr(blank + 1))) {
    head.version = version_of(rest.substr(blank + 1));
    head.target = trimmed(rest.substr(0, blank));
    return true;
  }
  head.target = rest;
  const bool names_resource = rest.starts_with('/') || rest.find("://") != std::string_view::npos;
  return head.method == "GET" && names_resource;
}

bool HttpParser::read_status_line(std::string_view line) {
  const std::string_view version = first_word(line);
  const std::string_view rest = trimmed(line.substr(version.size()));
  const std::string_view status = first_word(rest);
  if (!is_version(version) || status.size() != 3) {
    return false;
  }
  head.line = line;
  head.version = version_of(version);
  head.status = static_cast<unsigned>(number_in(status, 10).value_or(0));
  head.reason = trimmed(rest.substr(status.size()));
  return head.status >= 100;
}

// Clients pass over a response's bad lines.
bool HttpParser::read_field(std::string_view line) {
  if (BLANKS.find(line[0]) != std::string_view::npos) {
    if (!head.fields.empty()) {
      std::string& value = head.fields.back().value;
      value.append(value.empty() ? "" : " ").append(trimmed(line));
    }
    return !reads_requests_;
  }
  const size_t colon = line.find(':');
  const bool is_named = is_token(line.substr(0, colon));
  if (colon == std::string_view::npos || (!is_named && !reads_requests_)) {
    return !reads_requests_;
  }
  if (head.fields.size() == MAX_FIELDS) {
    return false;
  }
  head.fields.push_back({.name = std::string(trimmed(line.substr(0, colon))),
                         .value = std::string(trimmed(line.substr(colon + 1)))});
  return is_named;
}

HttpParser::Step HttpParser::end_head(size_t size) {
  framing = Framing::none;
  length = 0;
  if (!(reads_requests_ ? frame_request() : frame_response())) {
    return fail(size);
  }
  constexpr std::array STATES{State::start, State::sized, State::chunk_size, State::until_close};
  state_ = STATES[static_cast<size_t>(framing)];
  left_ = length;
  return {.part = Part::head, .size = size, .ends_message = framing == Framing::none};
}

bool HttpParser::frame_request() {
  const auto hosts = std::ranges::count_if(
      head.fields, [](const Field& field) { return is_same_word(field.name, "Host"); });
  const bool is_coded = head.get("Transfer-Encoding").has_value();
  const bool is_ambiguous =
      !frame_by_fields() || hosts > 1 ||
      (is_coded && (framing != Framing::chunked || head.is_old() || head.get("Content-Length")));
  if (is_ambiguous && !tolerates_fault()) {
    return false;
  }
  framing = framing == Framing::until_close ? Framing::none : framing;
  request = {.is_head = head.method == "HEAD",
             .is_connect = head.method == "CONNECT",
             .is_old = head.is_old(),
             .may_upgrade = head.get("Upgrade").has_value()};
  if (dialogue_.unanswered.size() == MAX_UNANSWERED) {
    if (dialogue_.has_response && !tolerates_fault()) {
      return false;
    }
    dialogue_.unanswered.pop();
  }
  dialogue_.unanswered.push(request);
  dialogue_.has_request = true;
  dialogue_.is_after_connect = request.is_connect;
  return true;
}

bool HttpParser::frame_response() {
  request = dialogue_.unanswered.empty() ? Dialogue::Request{.may_upgrade = !dialogue_.has_request}
                                         : dialogue_.unanswered.front();
  dialogue_.has_response = true;
  // A client passes over a 101 that it has not asked for.
  if (head.status == 101 && opens_tunnel()) {
    dialogue_.is_other_protocol = true;
    dialogue_.is_http2 |=
        std::ranges::any_of(tokens_of(head.get("Upgrade").value_or("")), names_http2);
  }
  if ((head.status >= 200 || opens_tunnel()) && !dialogue_.unanswered.empty()) {
    dialogue_.unanswered.pop();
  }
  return opens_tunnel() || request.is_head || head.status < 200 || head.status == 204 ||
         head.status == 304 || frame_by_fields() || tolerates_fault();
}

bool HttpParser::frame_by_fields() {
  framing = Framing::until_close;
  if (const std::optional<std::string> codings = head.get("Transfer-Encoding")) {
    const std::vector<std::string> tokens = tokens_of(*codings);
    const bool is_chunked = !tokens.empty() && tokens.back() == "chunked" && !head.is_old();
    framing = is_chunked ? Framing::chunked : framing;
  } else if (const std::optional<std::string> lengths = head.get("Content-Length")) {
    const std::vector<std::string> tokens = tokens_of(*lengths);
    const std::optional<uint64_t> value = tokens.empty() ? std::nullopt : number_in(tokens[0], 10);
    if (!value) {
      return false;
    }
    length = *value;
    framing = length == 0 ? Framing::none : Framing::sized;
    return std::cmp_equal(std::ranges::count(tokens, tokens[0]), tokens.size());
  }
  return true;
}

HttpParser::Step HttpParser::read_chunk_line(std::string_view bytes) {
  const size_t size = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
  Step step{.part = state_ == State::trailer ? Part::trailer : Part::framing, .size = size};
  // All the trailers together are held to the limit of a head.
  left_ = (state_ == State::trailer ? left_ : chunk_line_.size()) + size;
  if (left_ > MAX_HEAD_BYTES) {
    return fail(size);
  }
  chunk_line_ += bytes.substr(0, size);
  if (!chunk_line_.ends_with('\n')) {
    return step;
  }
  // A bare line feed in an extension is a known way to smuggle a request.
  const std::string_view line = without_line_end(chunk_line_);
  bool is_sound = line.find('\r') == std::string_view::npos &&
                  (chunk_line_.ends_with("\r\n") || line.find(';') == std::string_view::npos);
  if (state_ == State::chunk_size) {
    is_sound = is_sound && read_chunk_size(line);
  } else if (state_ == State::chunk_end) {
    is_sound = line.empty();
    state_ = State::chunk_size;
  } else if (line.empty()) {
    state_ = State::start;
    step.ends_message = true;
  }
  chunk_line_.clear();
  return is_sound ? step : fail(size);
}

bool HttpParser::read_chunk_size(std::string_view line) {
  const std::string_view digits = line.substr(0, line.find_first_of("; \t"));
  const std::optional<uint64_t> size = number_in(digits, 16);
  left_ = size.value_or(0);
  state_ = left_ == 0 ? State::trailer : State::chunk;
  const std::string_view rest = trimmed(line.substr(digits.size()));
  return size && (rest.empty() || rest[0] == ';');
}

// After a request, only an upgrade explains it. A strict parser leaves odd responses to the client.
HttpParser::Step HttpParser::other_protocol(size_t size, size_t at_hand) {
  const auto& unanswered = dialogue_.unanswered;
  const bool may_upgrade = !unanswered.empty() && unanswered.back().may_upgrade;
  if (reads_requests_ ? dialogue_.is_http() && !may_upgrade
                      : is_lenient_ && (dialogue_.is_http() || !unanswered.empty())) {
    return fail(size);
  }
  state_ = State::opaque;
  text_ = {};
  return {.part = Part::opaque, .size = at_hand};
}

// It leaves the last byte, which may end the line.
HttpParser::Step HttpParser::fail(size_t size) {
  state_ = is_lenient_ ? State::lost : State::failed;
  chunk_line_.clear();
  return {.part = Part::malformed, .size = is_lenient_ ? size - 1 : 0};
}

size_t HttpParser::memory() const {
  return (2 * text_.capacity()) + chunk_line_.capacity() + (head.fields.capacity() * sizeof(Field));
}

}  // namespace p4chain::stream
