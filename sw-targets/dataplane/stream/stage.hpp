// One session's filter chain, with the transport layer that its functions share.
#pragma once

#include "stream/filter_chain.hpp"
#include "stream/tcp.hpp"

namespace p4chain::stream {

class Stage : public FilterChain {
 public:
  // `is_turned` if the first packet came from the server.
  Stage(const Limits& limits, bool is_turned);

  void add(Use use);
  // After the last `add` for a TCP session. `flows` are as each side's packets arrive.
  void connect(const std::array<Flow, SIDES>& flows);
  void set_reply(const Flow& flow, const std::array<uint32_t, SIDES>& mtus);

  // Each gives why the packet is dropped. Only the functions from `first` on see a datagram.
  Drop take_segment(unsigned side, uint8_t* frame, const Headers& headers, Wire& wire);
  Drop take_datagram(unsigned side, const uint8_t* frame, const Headers& headers, Wire& wire,
                     size_t first = 0);
  // An ICMP error that travels on this side.
  void take_error(unsigned side, uint8_t* frame, const Headers& headers, const Headers& quote,
                  Wire& wire);
  void tick(Wire& wire, bool is_final);
  // The reader has added the same uses.
  void archive(Archive& archive);
  [[nodiscard]] uint64_t due() const {
    return tcp_ && context.fate == Fate::open ? tcp_->due() : NEVER;
  }

  // prediction.cpp. Up to a train of this side's next frames, as `PredictedSegment::read` takes
  // them. Those that pass may get other numbers.
  [[gnu::noinline]] PredictedOutcome take_predicted(unsigned side, std::span<uint8_t* const> frames,
                                                    bool is_ipv6, uint64_t now);

  [[nodiscard]] bool is_turned() const { return stack_.is_turned; }
  [[nodiscard]] uint8_t reply_port() const { return flows_[1].port; }
  [[nodiscard]] bool has_stopped() const { return reason_ != Drop::none; }
  // Whether the packet at hand is to be answered as a firewall's `reject` would.
  [[nodiscard]] bool rejects() const { return rejects_; }

 private:
  void open(unsigned author);
  void start_tcp();
  Drop take_in_order(unsigned side, Segment& segment, Wire& wire);
  Drop take_as_it_comes(unsigned side, Segment& segment, Wire& wire);
  Drop settle(Wire& wire);
  void let_go();

  template <typename Layer, unsigned Side>
  PredictedOutcome take_train(std::span<uint8_t* const> frames, bool is_ipv6, uint64_t now);
  template <unsigned Side>
  bool form(Train<Side>& train, std::span<uint8_t* const> frames, bool is_ipv6) const;
  template <unsigned Side>
  bool copy_in(const Train<Side>& train);
  template <unsigned Side>
  bool passes_functions(Train<Side>& train);

  Charge charge_;
  Stack stack_;
  HttpLayer* http_ = nullptr;  // if it is the stack's last
  std::unique_ptr<Tcp> tcp_;
  std::array<Flow, SIDES> flows_{};
  std::array<uint32_t, SIDES> mtus_{MAX_FRAME, MAX_FRAME};
  Level level_ = Level::state;
  Drop reason_ = Drop::none;  // for all its packets from now on
  bool is_aside_ = false;
  bool rejects_ = false;
};

}  // namespace p4chain::stream
