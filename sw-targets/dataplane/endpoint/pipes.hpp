// What stands behind a Socket: a TCP connection, or the next function of the same session.
#pragma once

#include "endpoint/tcp.hpp"

namespace p4chain::endpoint {

class Pipe : public Channel {
 public:
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  [[nodiscard]] size_t size() const final { return in.size(); }
  [[nodiscard]] std::string_view piece(size_t at) const final {
    return at < in.size() ? in.piece(at) : std::string_view();
  }
  void consume(size_t count) final { in.drop(std::min(count, in.size())); }
  // These three ignore `room`.
  void send(std::string_view bytes) final;
  void send(Channel& from, size_t count) final;
  void send(Rope& bytes);

  virtual void accept() = 0;

  Rope in;
  bool is_released = false;

 protected:
  explicit Pipe(stream::Account& account) : account_(account) {}
  ~Pipe() = default;

  // Null if it takes no more.
  virtual Rope* outgoing() = 0;

 private:
  stream::Account& account_;
};

// Every Channel is one.
inline Pipe& pipe_of(Channel& channel) {
  return static_cast<Pipe&>(channel);  // NOLINT(*-static-cast-downcast)
}

class TcpPipe final : public Pipe {
 public:
  TcpPipe(stream::Context& context, unsigned side)
      : Pipe(context.account), block(context, side, in) {}

  [[nodiscard]] size_t room() const override;
  [[nodiscard]] bool is_flushed() const override;
  void accept() override;
  void shut() override;
  void reset() override;
  void release() override;
  // Shows the reader what has become of the block.
  void refresh();

  ControlBlock block;

 private:
  Rope* outgoing() override;
};

// Both ends of a connection between two functions.
class Pair {
 public:
  class End final : public Pipe {
   public:
    End(stream::Account& account, End* peer) : Pipe(account), peer_(peer) {}

    [[nodiscard]] size_t room() const override;
    [[nodiscard]] bool is_flushed() const override { return is_open && peer_->in.empty(); }
    void accept() override { is_open = peer_->is_open = true; }
    void shut() override { peer_->has_ended = true; }
    void reset() override;
    void release() override;

   private:
    Rope* outgoing() override;

    End* peer_;
  };

  explicit Pair(stream::Account& account) : near(account, &far), far(account, &near) {}

  End near;  // to the client
  End far;
};

}  // namespace p4chain::endpoint
