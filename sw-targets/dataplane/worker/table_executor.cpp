#include "worker/table_executor.hpp"

namespace p4chain {
namespace {

// Each entry is looked at this often, and goes if it has been idle for as long.
constexpr uint32_t SWEEP_SECONDS = 10;
constexpr uint64_t MOST_SWEPT_AT_ONCE = 2048;

bool runs_elsewhere(const flow_entry& entry) {
  return entry.kind == FLOW_IN_KERNEL || entry.kind == FLOW_ON_CORES;
}

uint64_t sum_of(std::span<const __u64> words) {
  uint64_t sum = 0;
  for (const uint64_t word : words) {
    sum += (word >> 32U) + (word & 0xFFFF'FFFFU);
  }
  return sum;
}

void write_addresses(std::span<__u64, 4> words, const Ends& ends) {
  ends.src.write(FAMILY_IPV6, reinterpret_cast<uint8_t*>(words.data()));
  ends.dst.write(FAMILY_IPV6, reinterpret_cast<uint8_t*>(&words[2]));
}

}  // namespace

// The kernel's memory can outlast the data plane, and serve the next one.
TableExecutor::~TableExecutor() {
  hops_.end_all();
  for (const Tenant& tenant : tenants_) {
    for (const unsigned direction : {FORWARD, REPLY}) {
      table_.withdraw(tenant.number_of(direction), tenant.buckets[direction]);
    }
  }
}

TableExecutor::Way TableExecutor::way_of(Sessions::Ref ref, const FlowEntry& entry) {
  const bool is_rewrite = !entry.must_see && entry.tunnel == nullptr && !entry.has_meters();
  const bool is_predicted = entry.has_streams && entry.arriving.protocol == TCP &&
                            state_.streams(ref)->is_one_stage_here();
  const std::optional<Neighbour> neighbour =
      is_rewrite && entry.has_streams == is_predicted
          ? state_.link.neighbour_for(entry.arriving, entry.egress, entry.leaving)
          : std::nullopt;
  const std::optional<uint16_t> counters = neighbour ? counters_of(ref, entry) : std::nullopt;
  if (!neighbour || !counters) {
    return {};
  }
  const flow_kind plain =
      table_.runs_in_kernel(entry.arriving.port, entry.egress) ? FLOW_IN_KERNEL : FLOW_ON_CORES;
  return {.kind = is_predicted ? FLOW_PREDICTED : plain,
          .neighbour = *neighbour,
          .counters = *counters};
}

std::optional<uint16_t> TableExecutor::counters_of(Sessions::Ref ref, const FlowEntry& entry) {
  counters_.assign(1, state_.service_path(ref).counter);
  for (const FlowStep& own : entry.steps) {
    counters_.push_back(own.step->first_counter + own.rule);
  }
  return state_.plan->counter_sets.number_of(counters_);
}

bool TableExecutor::install(Sessions::Ref ref, const FlowEntry& entry) {
  const Flow& flow = entry.arriving;
  // A packet like a tunnel's that comes in the clear must meet the tunnel's policy.
  if ((flow.protocol != TCP && flow.protocol != UDP) || flow.vlans != 0 || entry.is_sealed ||
      !(has_session(state_.record(ref)) || move_in(ref))) {
    return false;
  }
  Sessions& sessions = *state_.sessions;
  const Way way = way_of(ref, entry);
  const std::optional<uint32_t> hop = hops_.acquire(way.hop());
  Tenant& tenant = tenant_of(sessions, ref);
  const uint32_t number = tenant.number_of(ref);
  if (hop) {
    flow_entry& own = view_.entry(number);
    own.hop = static_cast<uint16_t>(*hop);
    own.counters = way.counters;
    own.kind = way.kind;
    write(number, ref, entry);
    tenant.packets[ref % 2] = own.packets;
    tenant.bytes[ref % 2] = own.bytes;
    // Earlier packets may still be on their way here.
    Gate(own).set(table_.skips_pipeline && runs_elsewhere(own) ? GATE_HELD : GATE_OPEN);
    if (const std::optional<uint32_t> bucket = table_.publish(number)) {
      tenant.buckets[ref % 2] = *bucket;
      return true;
    }
    sessions[ref].cached_in |= bit_of(ref);
    remove_direction(sessions, ref);
  }
  move_out_if_empty(sessions, ref);
  return false;
}

// The key comes last, so that whoever finds it there finds the rest too.
void TableExecutor::write(uint32_t number, Sessions::Ref ref, const FlowEntry& entry) {
  const SessionRecord& record = state_.record(ref);
  const PackedFlow& key = record.flows[ref % 2];
  const PackedFlow& answer = record.flows[1 - (ref % 2)];
  flow_entry& own = view_.entry(number);
  own.addresses = std::rotl(answer.addresses, 32);
  own.ports = std::rotl(answer.ports(), 16);
  uint64_t gained = gain(sum_of({{key.addresses}}), sum_of({&own.addresses, 1}));
  if (key.is_wide()) {
    flow_wide& wide = view_.wide(number);
    write_addresses(wide.arriving, entry.arriving.ends());
    write_addresses(wide.leaving, entry.leaving);
    gained = gain(sum_of(wide.arriving), sum_of(wide.leaving));
  }
  own.address_gain = static_cast<uint16_t>(fold(gained));
  own.transport_gain = static_cast<uint16_t>(fold(gained + gain(key.ports(), own.ports)));
  own.last_seen = record.last_seen;
  own.session = ref;
  own.bucket = record.bucket;
  own.runner = FlowTable::NO_RUNNER;
  own.flags = entry.leaving != entry.arriving.ends() ? FLOW_REWRITES : 0;
  if (key.protocol() == TCP && runs_elsewhere(own)) {
    const TcpConnection connection = state_.sessions->connection(ref);
    const bool is_half_open = connection.state == SessionStatus::SYN_SENT;
    own.flags |= is_half_open ? FLOW_IS_HALF_OPEN : FLOW_CHECKS_WINDOW;
    view_.sender(number) = connection.senders[ref % 2];
    view_.sender(number).end = is_half_open ? connection.syn.end : view_.sender(number).end;
    if (!has_entry(record, ref ^ 1U) || !runs_elsewhere(view_.entry(number ^ 1U))) {
      view_.sender(number ^ 1U) = connection.senders[1 - (ref % 2)];
    }
  }
  std::atomic_thread_fence(std::memory_order_release);
  own.key = {.addresses = key.addresses, .rest = key.rest};
}

bool TableExecutor::move_in(Sessions::Ref ref) {
  const std::optional<uint32_t> place =
      table_.places.take(state_.core, state_.plan->cached_sessions);
  if (place) {
    state_.sessions->tenant_number(ref) = static_cast<uint32_t>(tenants_.size());
    tenants_.push_back(
        {.sessions = state_.sessions.get(), .forward = ref & ~REPLY, .place = *place});
  }
  return place.has_value();
}

void TableExecutor::move_out_if_empty(Sessions& sessions, Sessions::Ref ref) {
  if (!has_session(sessions[ref])) {
    Tenant& tenant = tenant_of(sessions, ref);
    table_.places.give_back(state_.core, tenant.place);
    tenant = tenants_.back();
    tenant.sessions->tenant_number(tenant.forward) = sessions.tenant_number(ref);
    tenants_.pop_back();
  }
}

void TableExecutor::collect_direction(Tenant& tenant, Sessions::Ref ref) {
  flow_entry& entry = view_.entry(tenant.number_of(ref));
  const uint64_t bytes = std::atomic_ref(entry.bytes);
  const uint32_t packets = std::atomic_ref(entry.packets);
  if (bytes == tenant.bytes[ref % 2] && packets == tenant.packets[ref % 2]) {
    return;
  }
  const Tally tally{.packets = packets - std::exchange(tenant.packets[ref % 2], packets),
                    .bytes = bytes - std::exchange(tenant.bytes[ref % 2], bytes)};
  Sessions& sessions = *tenant.sessions;
  const Plan& plan = &sessions == state_.sessions.get() ? *state_.plan : change_.earlier_plan();
  tell_functions(state_, plan, sessions, ref, tally);
  sessions[ref].last_seen = std::max(sessions[ref].last_seen, entry.last_seen);
  if ((entry.flags & FLOW_CHECKS_WINDOW) != 0) {
    sessions.catch_up(ref, view_.sender(tenant.number_of(ref)));
  }
  // A core counts what it runs by itself.
  if (entry.kind == FLOW_IN_KERNEL) {
    Counters& counters = state_.output.counters();
    state_.count(plan, entry.counters, tally);
    counters.cached[static_cast<size_t>(FlowPlace::kernel)] += tally.packets;
    counters.received += tally.packets;
    counters.sent[sessions.egress(ref)] += tally.packets;
  }
}

void TableExecutor::collect(Sessions& sessions, Sessions::Ref ref) {
  for (const Sessions::Ref each : {ref, ref ^ 1U}) {
    if (has_entry(sessions[ref], each)) {
      collect_direction(tenant_of(sessions, ref), each);
    }
  }
}

size_t TableExecutor::visit_some(size_t left, size_t most, const Visitor& visit) {
  // From the end, since the last takes the place of one that goes meanwhile.
  for (; (left = std::min(left, tenants_.size())) != 0 && most != 0; --most) {
    const Tenant& tenant = tenants_[--left];
    visit(*tenant.sessions, tenant.forward);
  }
  return left;
}

bool TableExecutor::is_in_kernel(const Sessions& sessions, Sessions::Ref ref) const {
  const auto is_right = [&](Sessions::Ref each) {
    return !has_entry(sessions[ref], each) ||
           place_of(entry_of(sessions, each)) == FlowPlace::kernel;
  };
  return has_session(sessions[ref]) && is_right(ref) && is_right(ref ^ 1U);
}

bool TableExecutor::keep(Sessions& sessions, Sessions::Ref ref, Sessions::Ref next) {
  SessionRecord& before = sessions[ref];
  SessionRecord& after = state_.record(next);
  if (before.flows != after.flows || table_.places.in_use() > state_.plan->cached_sessions) {
    return false;
  }
  std::array<Way, 2> ways;
  for (const unsigned direction : {FORWARD, REPLY}) {
    if (has_entry(before, direction)) {
      remember_cases(state_, next + direction);
      compose(state_, next + direction, reviewed_);
      ways[direction] = way_of(next + direction, reviewed_);
      if (reviewed_.is_sealed ||
          hops_.find(ways[direction].hop()) != entry_of(sessions, ref + direction).hop) {
        return false;
      }
    }
  }
  collect(sessions, ref);
  Tenant& tenant = tenant_of(sessions, ref);
  tenant.sessions = state_.sessions.get();
  tenant.forward = next;
  state_.sessions->tenant_number(next) = sessions.tenant_number(ref);
  after.cached_in = std::exchange(before.cached_in, 0);
  after.last_seen = before.last_seen;
  for (const unsigned direction : {FORWARD, REPLY}) {
    flow_entry& entry = view_.entry(tenant.number_of(direction));
    entry.session = next + direction;
    entry.counters = ways[direction].counters;
  }
  return true;
}

void TableExecutor::remove_direction(Sessions& sessions, Sessions::Ref ref) {
  Tenant& tenant = tenant_of(sessions, ref);
  flow_entry& entry = view_.entry(tenant.number_of(ref));
  held_.forget(tenant.number_of(ref));
  table_.withdraw(tenant.number_of(ref), tenant.buckets[ref % 2]);
  Gate(entry).set(GATE_FREE);
  table_.wait_for_runner(entry);
  entry.key = {};
  collect_direction(tenant, ref);
  hops_.release(entry.hop);
  sessions[ref].cached_in &= static_cast<uint8_t>(~bit_of(ref));
}

void TableExecutor::remove(Sessions& sessions, Sessions::Ref ref) {
  for (const Sessions::Ref each : {ref, ref ^ 1U}) {
    if (has_entry(sessions[ref], each)) {
      remove_direction(sessions, each);
    }
  }
  move_out_if_empty(sessions, ref);
}

std::optional<FlowPlace> TableExecutor::place_of(const flow_entry& entry) const {
  if (!runs_elsewhere(entry) || hops_.has_ended(entry.hop)) {
    return std::nullopt;
  }
  return entry.kind == FLOW_IN_KERNEL ? FlowPlace::kernel : FlowPlace::cores;
}

void TableExecutor::will_handle(const Transit& transit, Sessions::Ref ref) {
  Sessions& sessions = *state_.sessions;
  if (has_entry(sessions[ref], ref)) {
    const Tenant& tenant = tenant_of(sessions, ref);
    const uint32_t number = tenant.number_of(ref);
    const flow_entry& entry = view_.entry(number);
    if (hops_.has_ended(entry.hop) || !table_.is_found_in(number, tenant.buckets[ref % 2])) {
      remove_direction(sessions, ref);
      move_out_if_empty(sessions, ref);
      sessions[ref].repeats[ref % 2] = REPEATS_BEFORE_ENTRY - 1;
    } else if (runs_elsewhere(entry) && !transit.headers.is_fragment()) {
      held_.will_handle(number, transit);
    }
  }
  // The packet is judged by the windows as they are now.
  if (!sessions[ref].has_streams) {
    collect(sessions, ref);
  }
}

void TableExecutor::has_handled(Sessions::Ref ref) {
  held_.has_handled();
  const SessionRecord& record = state_.record(ref);
  if (record.flows[FORWARD].protocol() == TCP && !record.has_streams &&
      record.state != SessionStatus::SYN_SENT) {
    view_.sender(tenant_of(*state_.sessions, ref).number_of(ref)) =
        state_.sessions->connection(ref).senders[ref % 2];
  }
}

void TableExecutor::tick() {
  constexpr uint64_t ROUND = SWEEP_SECONDS * SECOND;
  const uint64_t due = tenants_.size() * std::min(state_.now - swept_at_, ROUND) / ROUND;
  if (due == 0 && !tenants_.empty()) {
    return;
  }
  swept_at_ = state_.now;
  for (uint64_t left = std::min(due, MOST_SWEPT_AT_ONCE); left != 0; --left) {
    unswept_ = unswept_ == 0 || unswept_ > tenants_.size() ? tenants_.size() : unswept_;
    Sessions& sessions = *tenants_[--unswept_].sessions;
    const Sessions::Ref ref = tenants_[unswept_].forward;
    collect(sessions, ref);
    if (sessions[ref].last_seen + SWEEP_SECONDS <= state_.second) {
      remove(sessions, ref);
      sessions[ref].repeats = {};
    }
  }
}

}  // namespace p4chain
