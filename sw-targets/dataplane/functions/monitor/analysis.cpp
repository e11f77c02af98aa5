#include "functions/monitor/analysis.hpp"

namespace p4chain::monitor {
namespace {

constexpr size_t RANKED_ADDRESSES = size_t{1} << 14U;
constexpr size_t ACCOUNTED_ADDRESSES = size_t{1} << 17U;
constexpr size_t HANDSHAKES_PER_PERIOD = size_t{1} << 17U;
constexpr uint64_t HANDSHAKE_PERIOD = 5 * SECOND;
// So that a rate close to the level does not switch it on and off.
constexpr unsigned INTERVALS_TO_STOP = 3;
constexpr uint16_t DNS_PORT = 53;

Flow connection_of(const Ends& ends, uint8_t family) {
  Flow connection{.src = {}, .dst = {}, .family = family};
  connection.set_ends(ends);
  return connection;
}

}  // namespace

Analysis::Analysis(const proto::monitor::Analysis& settings, uint64_t seed)
    : name(settings.name()),
      finding(settings.finding()),
      block_time(settings.block_time()),
      kind_(static_cast<Kind>(settings.kind())),
      match_(settings.match()),
      runs_always_(settings.runs_always()),
      metric_(settings.metric()),
      level_(settings.level()),
      wants_more_(settings.wants_more()),
      threshold_(settings.threshold()),
      by_bytes_(settings.by_bytes()),
      seed_(seed),
      is_running_(runs_always_) {}

Analysis::Period Analysis::fresh_period() const {
  const size_t capacity = kind_ == Kind::accounting ? ACCOUNTED_ADDRESSES : RANKED_ADDRESSES;
  Period period{.lists = {}, .handshakes = decltype(Period::handshakes)(FlowHash{seed_})};
  for (size_t list = 0; list <= (kind_ == Kind::dns ? ANSWERED : DESTINATIONS); ++list) {
    period.lists.emplace_back(capacity, by_bytes_, seed_);
  }
  return period;
}

void Analysis::begin_period(uint64_t now) {
  previous_ = std::exchange(current_, fresh_period());
  period_start_ = now;
}

bool Analysis::observe(const Visit& visit) {
  const Flow& flow = *visit.flow;
  Key key{};
  set_flow(key, flow);
  key.tcp_flags = visit.tcp_flags;
  if (match_.first_match(key) != 0) {
    return false;
  }
  const std::scoped_lock lock(mutex_);
  if (kind_ == Kind::half_open) {
    return observe_handshake(visit);
  }
  if (kind_ == Kind::dns && flow.dst_port != DNS_PORT) {
    current_.lists[ANSWERED].add(host(flow.family, flow.dst), 1, visit.size);
    return false;
  }
  const uint64_t weight = count(flow, visit.size);
  return threshold_ != 0 && weight > threshold_ &&
         weight - (by_bytes_ ? visit.size : 1) <= threshold_;
}

// Gives the source's weight in this period.
uint64_t Analysis::count(const Flow& flow, uint64_t size) {
  current_.total.add(1, size);
  current_.lists[DESTINATIONS].add(host(flow.family, flow.dst), 1, size);
  return current_.lists[SOURCES].add(host(flow.family, flow.src), 1, size);
}

bool Analysis::observe_handshake(const Visit& visit) {
  const Flow& flow = *visit.flow;
  const Flow connection = connection_of(flow.ends(), flow.family);
  if ((visit.tcp_flags & (SYN | ACK | RST)) != SYN) {
    if ((visit.tcp_flags & (ACK | RST)) != 0 && (visit.tcp_flags & SYN) == 0) {
      close_handshake(connection);
    }
    if ((visit.tcp_flags & RST) != 0) {
      close_handshake(connection_of(flow.ends().reversed(), flow.family));
    }
    return false;
  }
  if (current_.handshakes.size() == HANDSHAKES_PER_PERIOD) {
    begin_period(visit.now);
  }
  const bool* earlier = previous_.handshakes.find(connection);
  if ((earlier != nullptr && *earlier) || std::exchange(current_.handshakes[connection], true)) {
    return false;
  }
  const uint64_t open =
      count(flow, 0) + previous_.lists[SOURCES].weight_of(host(flow.family, flow.src));
  // One that stays over it is found again, and blocked again, in each period.
  const bool is_first = current_.lists[SOURCES].weight_of(host(flow.family, flow.src)) == 1;
  return threshold_ != 0 && (open == threshold_ + 1 || (open > threshold_ && is_first));
}

void Analysis::close_handshake(const Flow& connection) {
  for (Period* period : {&current_, &previous_}) {
    bool* is_open = period->handshakes.find(connection);
    if (is_open == nullptr || !std::exchange(*is_open, false)) {
      continue;
    }
    --period->total.packets;
    for (const List list : {SOURCES, DESTINATIONS}) {
      const Address& address = list == SOURCES ? connection.src : connection.dst;
      if (Tally* tally = period->lists[list].find(host(connection.family, address))) {
        tally->packets -= tally->packets != 0 ? 1 : 0;
      }
    }
  }
}

void Analysis::end_interval(const Rates& rates, uint64_t now) {
  const std::scoped_lock lock(mutex_);
  if (is_running() && kind_ != Kind::accounting &&
      (kind_ != Kind::half_open || now >= period_start_ + HANDSHAKE_PERIOD)) {
    const bool is_stale = kind_ == Kind::half_open && now >= period_start_ + (2 * HANDSHAKE_PERIOD);
    begin_period(now);
    if (is_stale) {
      begin_period(now);
    }
  }
  if (!metric_.empty()) {
    const bool holds = wants_more_ ? rates.at(metric_) > level_ : rates.at(metric_) < level_;
    intervals_left_ = holds ? INTERVALS_TO_STOP : intervals_left_ - std::min(intervals_left_, 1U);
  }
  start_or_stop(now);
}

void Analysis::request(uint64_t until, uint64_t now) {
  const std::scoped_lock lock(mutex_);
  requested_until_ = until;
  start_or_stop(now);
}

// What it has counted stays until it starts again.
void Analysis::start_or_stop(uint64_t now) {
  const bool runs = runs_always_ || intervals_left_ != 0 || now < requested_until_;
  if (runs && !is_running()) {
    current_ = fresh_period();
    begin_period(started_ = now);
  }
  is_running_ = runs;
}

void Analysis::report(size_t most, proto::monitor::Answer::AnalysisState& state) {
  const std::scoped_lock lock(mutex_);
  for (size_t list = 0; list < current_.lists.size() && most != 0; ++list) {
    Ranking both(SIZE_MAX, by_bytes_, seed_);
    for (const Period* period : {&current_, &previous_}) {
      const size_t wanted = kind_ == Kind::accounting ? most : SIZE_MAX;
      for (const auto& [address, tally] : period->lists[list].heaviest(wanted)) {
        both.add(address, tally.packets, tally.bytes);
      }
    }
    auto& entries = *state.add_lists();
    for (const auto& [address, tally] : both.heaviest(most)) {
      auto& entry = *entries.add_entries();
      write_address(*entry.mutable_address(), address.family, address.src);
      entry.mutable_tally()->set_packets(tally.packets);
      entry.mutable_tally()->set_bytes(tally.bytes);
    }
  }
  state.set_is_running(is_running());
  state.set_started(started_);
  state.mutable_total()->set_packets(current_.total.packets + previous_.total.packets);
  state.mutable_total()->set_bytes(current_.total.bytes + previous_.total.bytes);
}

}  // namespace p4chain::monitor
