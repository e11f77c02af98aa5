// One core's sessions: finding them, their TCP state, their timeouts and their limit.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/hash_index.hpp"
#include "base/index_lists.hpp"
#include "io/bucket_map.hpp"
#include "session/opening.hpp"
#include "session/presence.hpp"
#include "session/tcp_connection.hpp"

namespace p4chain {

// In seconds.
struct Timeouts {
  uint32_t tcp_opening;
  uint32_t tcp_established;
  uint32_t tcp_closed;
  uint32_t udp;
  uint32_t icmp;
  uint32_t other;
};

struct SessionStreams;
class Sessions;

// What keeps flow entries for a table's sessions, which it names by their Refs.
class SessionCache {
 public:
  // Brings the session's counts, idle time and TCP windows up to date.
  virtual void collect(Sessions& sessions, uint32_t ref) = 0;
  // The same for the last time.
  virtual void remove(Sessions& sessions, uint32_t ref) = 0;
  // Before a session goes over to the next plan: removes the entries that cannot go with it, and
  // collects from the others.
  virtual void will_move(Sessions& sessions, uint32_t ref) = 0;
  // Those others now belong to `next` in the table in force if they still do what that session
  // would, and are removed otherwise.
  virtual void review(Sessions& sessions, uint32_t ref, uint32_t next) = 0;

 protected:
  ~SessionCache() = default;
};

class Sessions {
 public:
  // A session's number, doubled, plus the direction.
  using Ref = uint32_t;
  static constexpr Ref NONE = HashIndex::NONE;

  // One that has `moved` goes on in another table.
  enum class Ending : uint8_t { over, moved };
  using OnEnd = std::function<void(const Sessions& sessions, Ref forward, Ending ending)>;

  Sessions(uint32_t capacity, size_t block_size, const Timeouts& timeouts, uint64_t seed,
           OnEnd on_end);

  [[nodiscard]] uint32_t hash_of(const Flow& flow) const {
    return hasher_(PackedFlow::of(flow), {.src = flow.src, .dst = flow.dst});
  }

  void prefetch_slot(uint32_t hash) const { index_.prefetch_slot(hash); }

  // Gives the session that the hash most likely means.
  [[nodiscard, gnu::always_inline]] Ref prefetch_session(uint32_t hash) const {
    const Ref ref = index_.guess(hash);
    if (ref != NONE) [[likely]] {
      const uint8_t* record = &records_[ref / 2 * stride_];
      prefetch(record);
      for (size_t line = LINE; line < stride_; line += LINE) {
        prefetch(record + line);
      }
    }
    return ref;
  }

  // If so, no flow with this hash has a session.
  [[nodiscard]] bool lacks(uint32_t hash) const { return index_.guess(hash) == NONE; }
  // The guess may be from before the session ended.
  [[nodiscard]] Ref find(const Flow& flow, Ref guess = NONE) const;

  SessionRecord& operator[](Ref ref) const {
    return *reinterpret_cast<SessionRecord*>(&records_[ref / 2 * stride_]);
  }

  // As this direction arrives.
  [[nodiscard]] Flow flow(Ref ref) const {
    const SessionRecord& record = (*this)[ref];
    return record.flows[ref % 2].unpacked(wide_[ref], record.bucket);
  }
  [[nodiscard]] Session session(Ref ref) const {
    return {(*this)[ref], {flow(ref & ~REPLY), flow(ref | REPLY)}};
  }
  // How this direction leaves.
  [[nodiscard]] Ends leaving(Ref ref) const {
    return (*this)[ref].flows[1 - (ref % 2)].ends(wide_[ref ^ 1U]).reversed();
  }
  [[nodiscard]] uint8_t egress(Ref ref) const { return (*this)[ref].flows[1 - (ref % 2)].port(); }

  // Notes a packet that has passed, unless it is TCP.
  void touch(Ref ref) {
    constexpr uint8_t ANSWERED = SessionStatus::REPLIED | SessionStatus::CONFIRMED;
    set_state(ref, ref % 2 == REPLY ? ANSWERED : (*this)[ref].state);
  }

  [[nodiscard]] bool is_invalid(Ref ref, const TcpSegment& segment) const;
  // Notes a segment that has passed.
  void track(Ref ref, const TcpSegment& segment);
  // Whether a segment can move no more than its sender's window: it is a plain one after the
  // handshake, or the same SYN again. `size` counts from its header.
  [[nodiscard]] bool leaves_state(Ref ref, const uint8_t* header, uint32_t size) const {
    const SessionRecord& record = (*this)[ref];
    const uint8_t flags = TcpSegment::flags_in(header);
    return flags == ACK ? record.is_settled(ref % 2)
                        : flags == SYN && (record.state | ref % 2) == SessionStatus::SYN_SENT &&
                              syns_[ref / 2].end == TcpSegment::read(header, size).end;
  }
  // Header prediction: `track` for a plain segment in the window. Gives whether it is one. It does
  // no harm to track it once more.
  [[gnu::always_inline]] bool track_predicted(Ref ref, const uint8_t* header, uint32_t size) {
    SessionRecord& record = (*this)[ref];
    TcpSenders& senders = senders_[ref / 2];
    if (TcpSegment::flags_in(header) != ACK || !record.is_settled(ref % 2) ||
        !advance_within(senders[ref % 2], TcpSegment::read(header, size), senders[1 - (ref % 2)]))
        [[unlikely]] {
      return false;
    }
    record.last_seen = second_;
    return true;
  }
  // Notes what a flow entry has seen of this direction, unless of an earlier connection.
  void catch_up(Ref ref, const TcpSender& seen);
  [[nodiscard]] TcpConnection connection(Ref ref) const;
  // Leaves the state to the caller.
  void set_numbers(Ref ref, const TcpConnection& connection);

  // For one whose packets do not tell how far it has come.
  void set_state(Ref ref, uint8_t state) {
    (*this)[ref].last_seen = second_;
    if (state != (*this)[ref].state) {
      change_state(ref, state);
    }
  }

  // What flow entries have done is missing from a record until one of these; see SessionCache.
  void collect(Ref ref) {
    if ((*this)[ref].cached_in != 0) {
      cache->collect(*this, ref);
    }
  }
  void uncache(Ref ref) {
    if ((*this)[ref].cached_in != 0) {
      cache->remove(*this, ref);
    }
  }
  // For TableExecutor.
  [[nodiscard]] uint32_t& tenant_number(Ref ref) const { return tenant_numbers_[ref / 2]; }

  // Sheds the oldest half-open or closed session if it must. Gives NONE, and the `fault`, if all
  // are established, or if its replies could not be told from other packets. One that comes with
  // its bucket may pass the limit, as far as the capacity.
  Ref add(const Session& head, const Opening& opening, std::span<const uint8_t> block, Drop& fault,
          bool comes_with_bucket = false);
  // Gives whether there was one to shed.
  bool shed();
  // Fetches what the next calls of `add`, MAX_BURST at most, would touch, but for their flows' own
  // places.
  void expect_additions(uint32_t count) const;
  void expect_presence(const Flow& flow) const {
    if (presence != nullptr) {
      presence->expect(flow);
    }
  }
  void end(Ref ref, Ending ending = Ending::over);
  // Both only for a session that `has_streams`, or is to have them.
  [[nodiscard]] const std::shared_ptr<SessionStreams>& streams(Ref ref) const {
    return streams_[ref / 2];
  }
  void attach(Ref ref, std::shared_ptr<SessionStreams> streams);
  void advance(uint32_t second);
  [[nodiscard]] const Opening& opening(Ref ref) const { return openings_[ref / 2]; }
  [[nodiscard]] uint64_t expiry_of(const Session& session) const {
    return expiry_of(session, session.flows[FORWARD].family, session.flows[FORWARD].protocol);
  }
  // Every session's forward Ref is even and below this, and keeps its value while it lasts.
  [[nodiscard]] Ref end_ref() const { return 2 * (size_ + static_cast<uint32_t>(free_.size())); }
  [[nodiscard]] bool is_open(Ref ref) const { return (*this)[ref].flows[FORWARD] != ENDED; }
  // The forward Refs of these buckets' sessions.
  [[nodiscard]] std::vector<Ref> in_buckets(const BucketSet& buckets) const;

  // While it `notes_changes`: the forward Refs of those that have begun or changed their state.
  bool notes_changes = false;
  std::vector<Ref> changes;
  Presence* presence = nullptr;
  SessionCache* cache = nullptr;
  // A chance to fetch what `on_end` will touch for these forward Refs, of which there are MAX_BURST
  // at most.
  std::function<void(std::span<const Ref> ending)> expect_ends;

  void set_limit(uint32_t limit) { limit_ = limit; }
  [[nodiscard]] uint32_t limit() const { return limit_; }
  [[nodiscard]] uint32_t size() const { return size_; }

 private:
  static constexpr uint32_t WHEEL_SECONDS = 1024;
  static constexpr size_t LINE = 64;
  // No packet has it, so no guess fits an ended session.
  static constexpr PackedFlow ENDED{.addresses = 0, .rest = PackedFlow::rest_of(0, 0, NO_PORT, 0)};

  [[nodiscard]] bool is_for(Ref ref, const Flow& flow, const PackedFlow& packed) const {
    const SessionRecord& record = (*this)[ref];
    return record.flows[ref % 2] == packed && record.bucket == flow.bucket &&
           (!packed.is_wide() || (wide_[ref].src == flow.src && wide_[ref].dst == flow.dst));
  }
  [[nodiscard]] Ref find(const Flow& flow, const PackedFlow& packed, uint32_t hash) const;
  // Whether it is a plain segment that moves no more than the windows.
  [[nodiscard]] bool is_in_window(Ref ref, const TcpSegment& segment) const;
  [[nodiscard]] uint32_t hash_of(Ref ref) const {
    return hasher_((*this)[ref].flows[ref % 2], wide_[ref]);
  }
  [[nodiscard]] uint64_t expiry_of(const SessionStatus& status, uint8_t family,
                                   uint8_t protocol) const;
  [[nodiscard]] uint64_t expiry_of(uint32_t number) const;
  [[gnu::noinline]] void enter_all();
  [[gnu::noinline]] void fetch_ending(std::span<const Ref> ending) const;
  void fetch_expiring(uint32_t first) const;
  void fetch_record(uint32_t number) const { prefetch(&records_[number * stride_], stride_); }
  [[gnu::noinline]] void change_state(Ref ref, uint8_t state);
  void schedule(uint32_t number);

  uint32_t capacity_;
  uint32_t limit_;
  size_t stride_;
  Timeouts timeouts_;
  PackedFlowHash hasher_;
  OnEnd on_end_;
  Pages<uint8_t> records_;
  Pages<WideAddresses> wide_;  // by Ref, and untouched for flows that are not wide
  Pages<Opening> openings_;
  Pages<TcpSyn> syns_;
  Pages<TcpSenders> senders_;  // untouched but for TCP sessions that have been answered
  Pages<uint32_t> tenant_numbers_;
  Pages<uint8_t> buckets_;  // the records' own again, close together for `in_buckets`
  static_assert(MAX_BUCKETS <= 256);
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
