// One session's functions from the first that ends its connection on. Each is a stage, a coroutine
// that is the server of the one before it. TCP is only at the two ends.
#pragma once

#include <functional>
#include <list>

#include "endpoint/pipes.hpp"
#include "stream/filter_chain.hpp"

namespace p4chain::endpoint {

// The sides that its segments travel, as a session counts them.
enum Side : uint8_t { ONWARD, BACK, DIALLED };

// What a proxy needs of its worker.
class Surroundings {
 public:
  explicit Surroundings(Wire& own) : wire(own) {}

  [[nodiscard]] virtual Way way_back() const = 0;
  // None if the session ends here.
  [[nodiscard]] virtual std::optional<Way> way_onward() const = 0;
  // Chooses a source port for which `is_taken` is false.
  virtual Fault find_way(const Endpoint& to, const std::function<bool(const Flow&)>& is_taken,
                         Way& way) const = 0;

  Wire& wire;

 protected:
  ~Surroundings() = default;
};

class Proxy;

class ProxyStage final : public Call {
 public:
  ProxyStage(Proxy& owner, unsigned own_author, Pipe& client)
      : proxy(owner), author(own_author), client_(&client) {}
  ProxyStage(const ProxyStage&) = delete;
  ProxyStage& operator=(const ProxyStage&) = delete;
  ~ProxyStage();

  [[nodiscard]] uint64_t now() const override;
  void park(std::coroutine_handle<> coroutine, const Condition& until, uint64_t deadline) override;
  [[nodiscard]] Connection connection() const override;
  void alert(std::string_view message) override { alert(message, stream::Alert::MESSAGE); }
  void alert(std::string_view message, stream::Alert::Kind kind);
  Channel& dial(const Host& host) override;
  Channel& dial_onward() override;
  Task<std::vector<Host>> resolve(std::string name, uint16_t port) override;

  // Gives whether it had anything to do. It passes on the coroutine's exception.
  bool run();
  [[nodiscard]] bool is_done() const { return has_begun_ && task_.is_done(); }
  [[nodiscard]] uint64_t due() const { return deadline_; }

  Proxy& proxy;
  const unsigned author;

 private:
  Channel& answer() override;

  Pipe* client_;  // until the function has it
  Task<> task_;
  std::coroutine_handle<> parked_;
  const Condition* until_ = nullptr;
  uint64_t deadline_ = NEVER;
  bool has_begun_ = false;
};

// Every Call is one.
inline ProxyStage& stage_of(Call& call) {
  return static_cast<ProxyStage&>(call);  // NOLINT(*-static-cast-downcast)
}

// filter.cpp: the stage of the stream functions up to the next service.
Task<> run_filters(ProxyStage& stage);

// What `tls` tells the stages after it.
struct Decryption {
  std::string server_name;
  bool has_protocol = false;     // HTTP/1.1 was agreed on
  std::array<bool, 2> is_cut{};  // for each direction: it ended with no close_notify
};

class Proxy final : public stream::FilterChain {
 public:
  enum class Phase : uint8_t { opening, open, closed };

  explicit Proxy(const stream::Limits& limits);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  void add(stream::Use use) { uses_.push_back(std::move(use)); }

  // A segment, or an ICMP error with a `quote`, for the connection whose own travel on `side`.
  // `dialled` tells those apart. Gives why it refuses it.
  Drop take(Side side, const Flow& dialled, uint8_t* frame, const Headers& headers,
            const Headers* quote, Surroundings& around);
  void fail_dial(const Flow& flow, Fault fault, Surroundings& around);
  void tick(Surroundings& around);
  // Resets all its connections.
  void evict(Surroundings& around);

  [[nodiscard]] bool has_dialled(const Flow& flow) { return pipe_for(DIALLED, flow) != nullptr; }
  // 0 once nothing is left of it.
  [[nodiscard]] uint64_t due() const;
  [[nodiscard]] Phase phase() const;
  // Whether its client has gone, and all that it said has been delivered.
  [[nodiscard]] bool is_spent() const {
    return client_.block.is_over() && std::ranges::all_of(others_, &TcpPipe::is_flushed) &&
           (stages_.empty() || (client_.in.empty() && pairs_.empty()));
  }
  // Since it last moved a fair number of bytes.
  [[nodiscard]] uint64_t stalled_for(uint64_t now) const { return now - std::min(now, moved_at_); }

  // For its stages.
  [[nodiscard]] uint64_t now() const { return around_->wire.now; }
  Pipe& open_stage(unsigned author);
  Pipe& dial(const Endpoint& to);
  std::unique_ptr<Decryption> decryption;

 private:
  TcpPipe* pipe_for(Side side, const Flow& dialled);
  TcpPipe& new_pipe(Side side);
  bool take_first(const Segment& segment);
  void settle();
  bool run_stages();
  void stop(Drop reason, bool tells);
  void forget_ended();
  void count_half_open(bool is_half_open);

  stream::Charge charge_;
  Surroundings* around_ = nullptr;  // during a call
  TcpPipe client_;
  std::list<TcpPipe> others_;
  std::list<Pair> pairs_;
  std::list<ProxyStage> stages_;
  uint64_t moved_ = 0;
  uint64_t moved_at_ = 0;
  Drop reason_ = Drop::none;
  bool has_begun_ = false;
  bool is_half_open_ = false;
  bool is_hurried_ = false;
};

}  // namespace p4chain::endpoint
