#include "stream/http/layer.hpp"

#include "stream/http/client_hello.hpp"
#include "stream/http/negotiation.hpp"

namespace p4chain::stream {
namespace {

constexpr size_t MAX_HELLO_PIECES = 256;
constexpr std::string_view TLS_ACCESS_DENIED("\x15\x03\x03\x00\x02\x02\x31", 7);

// Only one with a start, that is not the whole and does not depend on a validator.
std::optional<Dialogue::ByteRange> range_of(const Head& request) {
  constexpr std::string_view UNIT = "bytes=";
  const std::string text = lowered(request.get("Range").value_or(""));
  const size_t dash = text.find('-');
  if (!text.starts_with(UNIT) || dash == std::string::npos || request.method != "GET" ||
      request.get("If-Range")) {
    return std::nullopt;
  }
  const auto first = number_in(text.substr(UNIT.size(), dash - UNIT.size()), 10);
  const auto given = text.ends_with('-') ? UINT32_MAX : number_in(text.substr(dash + 1), 10);
  const uint64_t last = std::min<uint64_t>(given.value_or(0), UINT32_MAX);
  if (!first || !given || *first > last || last - *first == UINT32_MAX) {
    return std::nullopt;
  }
  return {{.first = static_cast<uint32_t>(*first), .last = static_cast<uint32_t>(last)}};
}

}  // namespace

std::string response_text(std::string_view status, std::string_view text, bool has_body) {
  std::string response = "HTTP/1.1 ";
  response.append(status).append("\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: ");
  response.append(std::to_string(text.size()));
  response.append("\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n");
  return response.append(has_body ? text : "");
}

HttpLayer::HttpLayer(Context& context)
    : context_(context),
      halves_{Half(dialogue_, TO_SERVER), Half(dialogue_, TO_CLIENT)},
      charge_(context.account) {}

void HttpLayer::add(const HttpFunction& function, const Connection& connection, unsigned author) {
  members_.push_back({.function = &function, .connection = connection, .author = author});
}

void HttpLayer::on_data(Stream& stream) {
  Passage& passage = passage_of(stream);
  Half& half = halves_[stream.direction];
  Rope& out = *passage.out.onward;
  do {
    if (stream.direction == TO_SERVER && !has_begun_ && !passes_tls(passage)) {
      return;
    }
    read(half, passage.in, out);
  } while (!passage.in.empty());
  pause(half, {.is_ended = stream.is_ended, .is_idle = stream.is_idle}, out);
  passage.is_holding = !half.raw_head.empty() || (half.body && half.body->is_holding());
  charge_.set(sizeof *this + halves_[0].parser.memory() + halves_[1].parser.memory());
  if (half.must_close) {
    stream.close();
  } else if (refusal_ || owes_continue_) [[unlikely]] {
    answer(passage);
  }
}

bool HttpLayer::passes_tls(Passage& passage) {
  const size_t size = passage.size();
  if (size == 0 || passage.piece(0)[0] != TLS_HANDSHAKE) {
    has_begun_ = size != 0;
    return true;
  }
  // A hello that comes a byte at a time is not read anew for each.
  ++hello_pieces_;
  if (hello_pieces_ > MAX_HELLO_PIECES && hello_pieces_ % MAX_HELLO_PIECES != 0 &&
      !passage.is_ended && !passage.is_idle) {
    return false;
  }
  const std::optional<std::string> name = server_name_in(passage.copy(0, MAX_HEAD_BYTES));
  if (!name) {
    if (size >= MAX_HEAD_BYTES || passage.is_ended) {
      passage.reset();
    }
    return false;
  }
  has_begun_ = dialogue_.is_other_protocol = true;
  for (const Member& member : members_) {
    if (!member.function->admits_server(host_of(*name))) {
      context_.author = member.author;
      passage.alert("TLS to " + *name, Alert::BLOCKED);
      passage.reply(TLS_ACCESS_DENIED);
      passage.close();
      return false;
    }
  }
  return true;
}

void HttpLayer::read(Half& half, Rope& in, Rope& out) {
  using Part = HttpParser::Part;
  const bool is_request = half.direction == TO_SERVER;
  while (!in.empty() && context_.fate == Fate::open && !half.must_close &&
         !(is_request && refusal_)) {
    const bool was_in_body = half.parser.is_in_body();
    const HttpParser::Step step = half.parser.next(in.piece(0));
    if (step.part == Part::head_start || step.part == Part::head) {
      half.raw_head.take(in, step.size);
    } else if (step.part == Part::malformed && is_request && !was_in_body && !half.has_leaked) {
      half.raw_head.clear();
      refuse(response_text("400 Bad Request", "Bad request\n"), 0);
    } else if (step.part == Part::malformed) {
      context_.fate = Fate::reset;
    } else if (!half.body) {
      out.take(half.raw_head);
      out.take(in, step.size);
    } else if (step.part == Part::body) {
      half.body->feed(in, step.size, out);
    } else if (step.part == Part::trailer) {
      half.body->feed_trailer(in, step.size);
    } else {
      in.drop(step.size);
    }
    if (step.part == Part::head) {
      take_head(half, out);
    }
    if (step.ends_message || (half.body && half.body->has_failed())) {
      end_message(half, out);
    }
    if (dialogue_.is_http2) [[unlikely]] {
      refuse_http2(half.direction);
    }
    if (step.ends_message && is_request && half.parser.request.is_connect && !refusal_) {
      has_begun_ = false;
      return;
    }
  }
  in.clear();
}

void HttpLayer::take_head(Half& half, Rope& out) {
  Head& head = half.parser.head;
  // What has gone on can be neither edited nor taken back.
  if (half.has_leaked && head.is_request) {
    context_.fate = Fate::reset;
    return;
  }
  const size_t count =
      std::exchange(half.has_leaked, false) ? 0 : std::min(half.members, members_.size());
  for (size_t step = 0; step < count; ++step) {
    const size_t place = head.is_request ? step : count - 1 - step;
    if (std::optional<std::string> response = members_[place].function->on_head(head)) {
      context_.alerts.push_back(
          {.author = members_[place].author,
           .direction = TO_SERVER,
           .text = (head.method + " " + head.authority() + head.normal_target())
                       .substr(0, MAX_MESSAGE_BYTES),
           .kind = Alert::BLOCKED});
      half.raw_head.clear();
      unsent_requests_ = 1;
      refuse(std::move(*response), place);
      return;
    }
    if (members_[place].function->edits_bodies(TO_CLIENT)) {
      keep_to_editable(head);
    }
  }
  if (count != 0 && Body::takes(half.parser)) {
    open_body(half, out);
  }
  if (!half.body && !(head.is_request && refusal_)) {
    if (head.is_edited) {
      half.raw_head.clear();
      out.append(context_.account, head.text());
    }
    out.take(half.raw_head);
  }
}

void HttpLayer::refuse_http2(Direction direction) {
  const auto member =
      std::ranges::find_if(members_, [](const Member& own) { return own.function->needs_http1(); });
  if (member != members_.end()) {
    context_.author = member->author;
    context_.alerts.push_back({.author = member->author,
                               .direction = direction,
                               .text = "HTTP/2, which cannot be inspected",
                               .kind = Alert::BLOCKED});
    context_.refuse_unreadable();
  }
}

// A server counts a range in the bytes before the edits, and a client in those after them.
void HttpLayer::keep_to_editable(Head& head) {
  std::vector<Field> changes;
  keep_to_known_codings(head, changes);
  head.change(changes);
  if (!head.is_request) {
    head.remove("Accept-Ranges");
  } else if (lowered(head.get("Range").value_or("")).find("bytes") != std::string::npos) {
    dialogue_.unanswered.back().range = range_of(head);
    head.remove("Range");
    head.remove("If-Range");
  }
}

void HttpLayer::archive(Archive& archive, Context& /*context*/) {
  archive(dialogue_, has_begun_, hello_pieces_, owes_continue_, refusal_, refuser_,
          unsent_requests_);
  for (Half& half : halves_) {
    const auto authors =
        archive.agreed(half.body ? half.body->handlers.authors() : std::vector<unsigned>());
    for (const unsigned author : archive.is_reading() ? authors : std::vector<unsigned>()) {
      const auto member = std::ranges::find(members_, author, &Member::author);
      Archive::require(member != members_.end());
      offer_body(half, *member);
    }
    archive(half.parser, half.members, half.raw_head, half.has_leaked, half.must_close);
    if (half.body) {
      archive(*half.body);
    }
  }
}

void HttpLayer::offer_body(Half& half, const Member& member) {
  if (member.function->edits_bodies(half.direction)) {
    if (!half.body) {
      half.body = std::make_unique<Body>(context_, half.parser, half.raw_head, half.direction);
    }
    half.body->may_chunk_request |= member.function->may_chunk_requests();
    half.body->handlers.add({.handler = member.function->open_body(member.connection),
                             .author = member.author,
                             .level = Level::resized,
                             .directions = BOTH_DIRECTIONS});
  }
}

void HttpLayer::open_body(Half& half, Rope& out) {
  Head& head = half.parser.head;
  const size_t count = std::min(half.members, members_.size());
  for (size_t step = 0; step < count; ++step) {
    offer_body(half, members_[head.is_request ? step : count - 1 - step]);
  }
  if (!half.body) {
    return;
  }
  half.body->begin(out);
  // The server cannot ask for a body while we hold the head.
  if (head.is_request && !head.is_old() && half.body->holds_head() &&
      head.lists("Expect", "100-continue")) {
    head.remove("Expect");
    owes_continue_ = true;
  }
}

void HttpLayer::end_message(Half& half, Rope& out) {
  if (half.body) {
    half.body->end(out);
    if (half.body->has_failed()) {
      give_up_body(half);
    }
    half.must_close = half.body->needs_close() && half.parser.framing != Framing::until_close;
    half.body.reset();
  }
  owes_continue_ &= half.direction == TO_CLIENT;
}

// Its receiver has had less than the whole, and gets no more.
void HttpLayer::give_up_body(Half& half) {
  const std::string cause = "an edit changes the length of a body that must keep it";
  context_.author = half.body->handlers.editor().value_or(context_.author);
  context_.alerts.push_back({.author = context_.author,
                             .direction = half.direction,
                             .text = cause,
                             .kind = Alert::BLOCKED});
  if (half.direction == TO_CLIENT) {
    context_.fate = Fate::reset;
    return;
  }
  unsent_requests_ = 1;
  refuse(response_text("413 Content Too Large", "Send it whole and chunked: " + cause + "\n"), 0);
}

void HttpLayer::pause(Half& half, Cue cue, Rope& out) {
  if (half.body && cue.is_ended && half.parser.framing == Framing::until_close) {
    end_message(half, out);
  } else if (half.body) {
    half.body->pause(cue, out);
    // Closing would say that it is whole.
    if (cue.is_ended && half.body->needs_close()) {
      context_.fate = Fate::reset;
    } else if (half.body->has_failed()) {
      end_message(half, out);
    }
  } else if (!half.raw_head.empty()) {
    const bool may_wait = half.parser.is_likely_http() && !cue.is_idle && !cue.is_ended;
    if (half.has_leaked || !(may_wait || half.parser.is_surely_http())) {
      half.has_leaked = true;
      out.take(half.raw_head);
    }
  }
}

void HttpLayer::refuse(std::string response, size_t member) {
  refusal_ = std::move(response);
  refuser_ = member;
  owes_continue_ = false;
}

void HttpLayer::answer(Passage& passage) {
  const Half& responses = halves_[TO_CLIENT];
  const bool is_over = passage.is_ended && passage.direction == TO_CLIENT;
  const size_t own = refusal_ ? unsent_requests_ : 1;
  if (!responses.parser.is_between_messages() || dialogue_.unanswered.size() > own) {
    if (refusal_ && (responses.parser.is_done() || is_over)) {
      passage.close();
    }
    return;
  }
  Rope& to_client = passage.direction == TO_CLIENT ? *passage.out.onward : *passage.out.back;
  if (std::exchange(owes_continue_, false)) {
    to_client.append(context_.account, "HTTP/1.1 100 Continue\r\n\r\n");
    return;
  }
  // The functions nearer to the client see it as any other response.
  Half half(dialogue_, TO_CLIENT);
  half.members = refuser_;
  Rope response;
  response.append(context_.account, refusal_.value_or(""));
  read(half, response, to_client);
  passage.close();
}

}  // namespace p4chain::stream
