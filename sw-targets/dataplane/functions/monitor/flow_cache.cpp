#include "functions/monitor/flow_cache.hpp"

#include "packet/hash.hpp"

namespace p4chain::monitor {
namespace {

constexpr uint64_t MILLISECOND = SECOND / 1000;

void append_number(std::string& records, uint64_t value, unsigned bytes) {
  for (unsigned byte = bytes; byte-- > 0;) {
    records += static_cast<char>(value >> (8 * byte));
  }
}

}  // namespace

FlowCache::FlowCache(const proto::monitor::Settings::Ipfix& settings, uint64_t seed)
    : active_time_(settings.active_time()), idle_time_(settings.idle_time()), seed_(seed) {}

FlowCache::End FlowCache::end_of(const Record& record, uint64_t now) const {
  // The last acknowledgement follows a FIN.
  if ((record.tcp_flags & (FIN | RST)) != 0 && now >= record.last + std::min(SECOND, idle_time_)) {
    return End::finished;
  }
  if (now >= record.last + idle_time_) {
    return End::idle;
  }
  return now >= record.first + active_time_ ? End::active : End::none;
}

void FlowCache::add(const Visit& visit) {
  Flow flow = *visit.flow;
  flow.bucket = flow.vlans = 0;
  if (flow.is_icmp()) {  // as NetFlow has always had it
    flow.src_port = 0;
    flow.dst_port = static_cast<uint16_t>(flow.icmp_type << 8U);
  }
  const size_t first = (FlowHash{seed_}(flow) >> 20U) * WAYS % (SHARDS * SHARD_RECORDS);
  const std::span<Record> ways(&records_[first], WAYS);
  Shard& shard = shards_[first / SHARD_RECORDS];
  const std::scoped_lock lock(shard.mutex);
  auto record = std::ranges::find(ways, flow, &Record::flow);
  const bool is_known = record != ways.end();
  record = is_known ? record : std::ranges::min_element(ways, {}, &Record::last);
  if (record->tally.packets != 0) {
    if (const End end = end_of(*record, visit.now); end != End::none || !is_known) {
      finish(*record, end != End::none ? end : End::no_room, shard);
    }
  }
  if (record->tally.packets == 0) {
    *record = {.flow = flow, .tally = {}, .first = visit.now, .last = 0, .tcp_flags = 0};
    ++shard.used;
  }
  record->tally.add(1, visit.ip_size);
  record->last = std::max(record->last, visit.now);
  record->tcp_flags |= visit.tcp_flags;
}

void FlowCache::finish(Record& record, End end, Shard& shard) {
  const Record ended = std::exchange(record, {});
  --shard.used;
  const std::scoped_lock lock(waiting_mutex_);
  if (waiting_count_ == MOST_WAITING) {
    ++lost_;
    return;
  }
  ++waiting_count_;
  const Flow& flow = ended.flow;
  std::string& records = waiting_[flow.family == FAMILY_IPV6 ? 1 : 0];
  for (const Address& address : {flow.src, flow.dst}) {
    append_number(records, address.high >> 32U, 4);
    if (flow.family == FAMILY_IPV6) {
      append_number(records, address.high, 4);
      append_number(records, address.low, 8);
    }
  }
  const std::array<std::pair<uint64_t, unsigned>, 10> fields{{{flow.src_port, 2},
                                                              {flow.dst_port, 2},
                                                              {flow.protocol, 1},
                                                              {ended.tcp_flags, 2},
                                                              {flow.port + 1, 4},
                                                              {ended.tally.packets, 8},
                                                              {ended.tally.bytes, 8},
                                                              {ended.first / MILLISECOND, 8},
                                                              {ended.last / MILLISECOND, 8},
                                                              {static_cast<uint8_t>(end), 1}}};
  for (const auto& [value, bytes] : fields) {
    append_number(records, value, bytes);
  }
}

void FlowCache::take(uint64_t now, bool all, proto::monitor::Answer& answer) {
  for (size_t number = 0; number < SHARDS; ++number) {
    Shard& shard = shards_[number];
    const std::scoped_lock lock(shard.mutex);
    for (Record& record :
         std::span(&records_[number * SHARD_RECORDS], shard.used != 0 ? SHARD_RECORDS : 0)) {
      if (const End end = end_of(record, now);
          record.tally.packets != 0 && (all || end != End::none)) {
        finish(record, end != End::none ? end : End::forced, shard);
      }
    }
  }
  const std::scoped_lock lock(waiting_mutex_);
  waiting_count_ = 0;
  answer.set_ipv4_records(std::exchange(waiting_[0], {}));
  answer.set_ipv6_records(std::exchange(waiting_[1], {}));
  answer.set_lost_records(std::exchange(lost_, 0));
}

}  // namespace p4chain::monitor
