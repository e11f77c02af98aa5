// One core's sessions: finding them, their TCP state, their timeouts and their limit.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/hash_index.hpp"
#include "base/index_lists.hpp"
#include "worker/opening.hpp"

namespace p4chain {

inline constexpr unsigned FORWARD = 0;
inline constexpr unsigned REPLY = 1;

// In seconds.
struct Timeouts {
  uint32_t tcp_opening;
  uint32_t tcp_established;
  uint32_t tcp_closed;
  uint32_t udp;
  uint32_t icmp;
  uint32_t other;
};

// The functions' block follows it.
struct Session {
  static constexpr uint8_t REPLIED = 1;
  static constexpr uint8_t CONFIRMED = 2;
  static constexpr uint8_t RESET = 4;
  static constexpr uint8_t FINISHED_FORWARD = 8;
  static constexpr uint8_t FINISHED = FINISHED_FORWARD * 3;

  std::array<Flow, 2> flows;  // as each direction arrives
  uint32_t last_seen;
  uint16_t lane;
  uint8_t state;
  bool has_streams = false;

  [[nodiscard]] bool is_closed() const {
    return (state & RESET) != 0 || (state & FINISHED) == FINISHED;
  }
  [[nodiscard]] bool is_sheddable() const { return is_closed() || (state & CONFIRMED) == 0; }
  uint8_t* block() { return reinterpret_cast<uint8_t*>(this + 1); }
};

struct SessionStreams;

class Sessions {
 public:
  // A session's number, doubled, plus the direction.
  using Ref = uint32_t;
  static constexpr Ref NONE = HashIndex::NONE;

  Sessions(uint32_t limit, size_t block_size, const Timeouts& timeouts,
           std::function<void(Session&)> on_end);

  void prefetch_slot(uint32_t hash) const { index_.prefetch_slot(hash); }

  // Gives the session that the hash most likely means.
  [[nodiscard]] Ref prefetch_session(uint32_t hash) const {
    const Ref ref = index_.find(hash, [](Ref) { return true; });
    if (ref != NONE) {
      prefetch(&(*this)[ref]);
      prefetch((*this)[ref].block());
    }
    return ref;
  }

  // The guess may be from before the session ended.
  [[nodiscard]] Ref find(uint32_t hash, const Flow& flow, Ref guess) const {
    return guess != NONE && (*this)[guess].flows[guess % 2] == flow ? guess : find(hash, flow);
  }

  [[nodiscard]] Ref find(uint32_t hash, const Flow& flow) const {
    return index_.find(hash, [&](Ref ref) { return (*this)[ref].flows[ref % 2] == flow; });
  }

  Session& operator[](Ref ref) const {
    return *reinterpret_cast<Session*>(&records_[ref / 2 * stride_]);
  }

  // Notes a packet that has passed.
  void touch(Ref ref, uint8_t tcp_flags) {
    Session& session = (*this)[ref];
    session.last_seen = second_;
    if (const uint8_t state = state_after(session, ref % 2, tcp_flags); state != session.state) {
      change_state(ref, state);
    }
  }

  // Whether packets of this direction without SYN, FIN or RST leave the state as it is.
  [[nodiscard]] bool is_settled(Ref ref) const {
    const Session& session = (*this)[ref];
    return state_after(session, ref % 2, ACK) == session.state;
  }

  // Sheds the oldest half-open or closed session if it must. Gives NONE if all are established.
  Ref add(const Session& head, const std::array<uint32_t, 2>& hashes, const Opening& opening,
          std::span<const uint8_t> block);
  // Gives whether there was one to shed.
  bool shed();
  void end(Ref ref);
  // Both only for a session that `has_streams`, or is to have them.
  [[nodiscard]] const std::shared_ptr<SessionStreams>& streams(Ref ref) const {
    return streams_[ref / 2];
  }
  void attach(Ref ref, std::shared_ptr<SessionStreams> streams);
  void advance(uint32_t second);
  [[nodiscard]] const Opening& opening(Ref ref) const { return seldom_read_[ref / 2].opening; }
  [[nodiscard]] uint64_t expiry_of(const Session& session) const;
  // Every session's forward Ref is even and below this, and keeps its value while it lasts.
  [[nodiscard]] Ref end_ref() const { return 2 * (size_ + static_cast<uint32_t>(free_.size())); }
  [[nodiscard]] bool is_open(Ref ref) const { return (*this)[ref].flows[FORWARD].port != NO_PORT; }
  [[nodiscard]] uint32_t limit() const { return limit_; }
  [[nodiscard]] uint32_t size() const { return size_; }

 private:
  static constexpr uint32_t WHEEL_SECONDS = 1024;

  struct SeldomRead {
    std::array<uint32_t, 2> hashes;
    Opening opening;
  };

  static uint8_t state_after(const Session& session, unsigned direction, uint8_t flags) {
    unsigned state = session.state | (direction == REPLY ? Session::REPLIED : 0U);
    const bool replied = (state & Session::REPLIED) != 0;
    if (session.flows[FORWARD].protocol != TCP) {
      return replied ? Session::REPLIED | Session::CONFIRMED : 0;
    }
    state |= replied && direction == FORWARD && (flags & ACK) != 0 ? Session::CONFIRMED : 0U;
    state |= (flags & FIN) != 0 ? unsigned{Session::FINISHED_FORWARD} << direction : 0U;
    // Traffic after a reset shows that the ends did not believe it (RFC 7857).
    return static_cast<uint8_t>((state & ~unsigned{Session::RESET}) |
                                ((flags & RST) != 0 ? Session::RESET : 0U));
  }

  void change_state(Ref ref, uint8_t state);
  void schedule(uint32_t number);

  uint32_t limit_;
  size_t stride_;
  Timeouts timeouts_;
  std::function<void(Session&)> on_end_;
  Pages<uint8_t> records_;
  Pages<SeldomRead> seldom_read_;
  HashIndex index_;
  // A packet never moves its session in the wheel: one that comes up too early is put back.
  IndexLists wheel_;
  IndexLists sheddable_;
  std::vector<uint32_t> free_;
  std::vector<std::shared_ptr<SessionStreams>> streams_;
  uint32_t size_ = 0;
  uint32_t second_ = 0;
};

}  // namespace p4chain
