// Reads a connection's messages once, for adjacent functions that work on HTTP.
#pragma once

#include <span>

#include "stream/http/body.hpp"

namespace p4chain::stream {

// All cores share it.
class HttpFunction {
 public:
  virtual ~HttpFunction() = default;

  // May edit it. Gives a whole response to refuse a request with.
  virtual std::optional<std::string> on_head(Head& /*head*/) const { return std::nullopt; }
  [[nodiscard]] virtual bool admits_server(std::string_view /*name*/) const { return true; }
  // Whether a connection that turns to HTTP/2 must end.
  [[nodiscard]] virtual bool needs_http1() const { return false; }
  [[nodiscard]] virtual bool edits_bodies(Direction /*direction*/) const { return false; }
  [[nodiscard]] virtual bool may_chunk_requests() const { return false; }
  // Only for a direction whose bodies it edits.
  [[nodiscard]] virtual std::unique_ptr<Handler> open_body(const Connection& /*connection*/) const {
    return nullptr;
  }
};

// With `Connection: close`, and no body for a HEAD.
std::string response_text(std::string_view status, std::string_view text, bool has_body = true);

class HttpLayer final : public MovableHandler {
 public:
  explicit HttpLayer(Context& context);

  // From the client's side on.
  void add(const HttpFunction& function, const Connection& connection, unsigned author);
  void on_data(Stream& stream) override;
  void archive(Archive& archive, Context& context) override;

 private:
  struct Member {
    const HttpFunction* function;
    Connection connection;
    unsigned author;
  };

  // One direction.
  struct Half {
    Half(Dialogue& dialogue, Direction way) : parser(dialogue, way == TO_SERVER), direction(way) {}

    HttpParser parser;
    Direction direction;
    size_t members = SIZE_MAX;  // how many of them, from the client's side, see it
    Rope raw_head;
    std::unique_ptr<Body> body;
    bool has_leaked = false;  // bytes of this head have gone on, as if of another protocol
    bool must_close = false;
  };

  bool passes_tls(Passage& passage);
  void read(Half& half, Rope& in, Rope& out);
  void take_head(Half& half, Rope& out);
  void refuse_http2(Direction direction);
  void keep_to_editable(Head& head);
  void open_body(Half& half, Rope& out);
  void offer_body(Half& half, const Member& member);
  void end_message(Half& half, Rope& out);
  void give_up_body(Half& half);
  void pause(Half& half, Cue cue, Rope& out);
  void refuse(std::string response, size_t member);
  // Sends what is due once the responses before it have gone.
  void answer(Passage& passage);

  Context& context_;
  std::vector<Member> members_;
  Dialogue dialogue_;
  std::array<Half, SIDES> halves_;
  Charge charge_;
  bool has_begun_ = false;  // the connection, or the tunnel of its latest CONNECT
  size_t hello_pieces_ = 0;
  bool owes_continue_ = false;
  std::optional<std::string> refusal_;
  size_t refuser_ = 0;
  size_t unsent_requests_ = 0;  // of the dialogue's unanswered ones
};

}  // namespace p4chain::stream
