#include "io/output.hpp"

#include <algorithm>
#include <bit>

#include "base/unaligned.hpp"
#include "io/port_shares.hpp"

namespace p4chain {

void Output::send_all(std::span<Packet> packets, uint32_t skipped, uint8_t port) {
  // A few are better off waiting for more.
  if (packets.size() < MAX_BURST / 2 || events_ != nullptr || topology_.ports[port].vlan != 0) {
    for (const Packet& packet : packets) {
      send_untunnelled(packet, skipped, port);
    }
    return;
  }
  if (const uint64_t mac = uplink_mac_; skipped != 0 || mac != 0) {
    for (Packet& packet : packets) {
      packet.data += skipped;
      packet.size -= skipped;
      if (mac != 0) {
        push_tag(packet, mac, port);
      }
    }
  }
  if (batches_[port].count != 0) {
    flush_port(port);
  }
  transmit(packets, port);
}

uint32_t Output::plain_size(uint16_t switch_port) const {
  const uint8_t egress =
      switch_port < SWITCH_PORT_FIRST_CORE ? topology_.by_switch_id[switch_port] : NO_PORT;
  if (egress == NO_PORT || events_ != nullptr || uplink_mac_ != 0) {
    return 0;
  }
  const Port& port = topology_.ports[egress];
  return port.routed() || port.has_tunnel || port.vlan != 0 ? 0 : port.mtu + ETHERNET_SIZE;
}

size_t Output::send_switched(std::span<const Packet> packets) {
  const uint16_t first = packets.front().port;
  const uint32_t most = plain_size(first);
  if (most == 0) {
    return 0;
  }
  const uint8_t egress = topology_.by_switch_id[first];
  if (packets.size() >= MAX_BURST / 2 && batches_[egress].count == 0 &&
      std::ranges::all_of(packets, [&](auto& p) { return p.port == first && p.size <= most; })) {
    transmit(packets, egress);
    return packets.size();
  }
  const PortShares shares(packets, [this](uint16_t port) { return plain_size(port); });
  for (const auto& [port, places] : shares.all()) {
    send_picked(packets, places, topology_.by_switch_id[port]);
  }
  return shares.taken();
}

void Output::send_picked(std::span<const Packet> packets, uint64_t places, uint8_t port) {
  Batch& batch = batches_[port];
  if (batch.count + std::popcount(places) > MAX_BURST) {
    flush_port(port);
  }
  Packet* leaving = batch.packets.data() + batch.count;
  for (; places != 0; places &= places - 1, ++leaving) {
    const Packet& packet = packets[std::countr_zero(places)];
    // A wire reads no more of it.
    leaving->data = packet.data;
    leaving->size = packet.size;
    leaving->buffer = packet.buffer;
  }
  batch.count = static_cast<uint32_t>(leaving - batch.packets.data());
  pending_ |= uint64_t{batch.count != 0} << port;
  if (batch.count == MAX_BURST) {
    flush_port(port);
  }
}

void Output::drop(const Packet& packet, Drop reason, Ruling ruling) {
  count_drop(packet.position, reason, ruling);
  Buffers::release(packet);
}

void Output::count_drop(uint64_t position, Drop reason, Ruling ruling) {
  ++counters_.dropped[static_cast<size_t>(reason)];
  if (events_ != nullptr) {
    events_->push_back(
        {.cause = position, .kind = EventKind::dropped, .reason = reason, .ruling = ruling});
  }
}

void Output::drop_in_pipeline(const Packet& packet, uint32_t class_id) {
  ++counters_.pipeline_drops;
  if (events_ != nullptr) {
    events_->push_back(
        {.cause = packet.position, .kind = EventKind::dropped, .ruling = {.rule = class_id}});
  }
  Buffers::release(packet);
}

void Output::to_kernel(const Packet& packet, uint8_t port) {
  if (topology_.uplink && bucket_map_.kernel_server != topology_.own_server()) {
    hand_to_server(bucket_map_.kernel_server, {.purpose = Purpose::kernel, .port = port}, packet);
  } else {
    to_own_kernel(packet, port);
  }
}

void Output::to_own_kernel(const Packet& packet, uint8_t port) {
  Device* kernel = attachments_[port].kernel;
  if (kernel == nullptr) {
    drop(packet, Drop::kernel);
  } else if (kernel->send(core_, {&packet, 1}) == 1) {
    ++counters_.to_kernel;
  } else {
    count_drop(packet.position, Drop::queue_full);
  }
}

void Output::answered(const Packet& packet) {
  ++counters_.answered;
  if (events_ != nullptr) {
    events_->push_back({.cause = packet.position, .kind = EventKind::answered});
  }
  Buffers::release(packet);
}

void Output::taken(const Packet& packet) {
  if (events_ != nullptr) {
    events_->push_back({.cause = packet.position, .kind = EventKind::taken});
  }
  Buffers::release(packet);
}

void Output::passed_by(const Packet& packet) {
  if (events_ != nullptr) {
    events_->push_back({.cause = packet.position, .kind = EventKind::passed_by});
  }
  Buffers::release(packet);
}

void Output::relay_bytes(const Packet& packet, uint32_t bucket, std::span<const uint8_t> note) {
  std::vector<uint8_t> frame(packet.size + HANDOFF_NOTE_SIZE);
  std::copy_n(note.data(), note.size(), std::copy_n(packet.data, packet.size, frame.data()));
  std::optional<Packet> copy = buffers_.copy_of(frame, packet);
  if (!copy) {
    count_drop(packet.position, Drop::queue_full);
    return;
  }
  push_tag(*copy, uplink_mac_, NO_PORT, bucket);
  if (!send_up(*copy)) {
    count_drop(packet.position, Drop::queue_full);
  }
}

bool Output::send_to_server(uint16_t server, PeerHead head, std::span<const uint8_t> bytes,
                            const Packet& cause, unsigned core) {
  const Uplink::Server* peer = topology_.uplink ? topology_.uplink->find(server) : nullptr;
  const auto size = static_cast<uint32_t>(sizeof head + bytes.size());
  std::optional<Packet> packet = peer != nullptr ? buffers_.blank(size, cause) : std::nullopt;
  if (!packet) {
    return false;
  }
  head.sender = topology_.own_server();
  head.size = static_cast<uint16_t>(bytes.size());
  store_state(packet->data, head);
  std::copy_n(bytes.data(), bytes.size(), packet->data + sizeof head);
  push_tag(*packet, uplink_mac_, NO_PORT);
  store<6>(packet->data + TAG_CORE_MAC_OFFSET, peer->first_mac + core);
  store<3>(packet->data + TAG_CLASS_ID_OFFSET, PEER_CLASS);
  push_tag(*packet, uplink_mac_, peer->exit);
  return send_up(*packet);
}

void Output::hand_to_server(uint16_t server, const PeerHead& head, const Packet& packet) {
  if (!send_to_server(server, head, bytes_of(packet), packet)) {
    count_drop(packet.position, Drop::queue_full);
  }
  Buffers::release(packet);
}

// The switch leaves the tag's egress port at 0, so that can count the hops.
void Output::pass_on(uint16_t server, Packet packet) {
  constexpr uint8_t MOST_HOPS = 2;
  const Uplink::Server* peer = topology_.uplink ? topology_.uplink->find(server) : nullptr;
  if (peer == nullptr || ++packet.data[TAG_EGRESS_PORT_OFFSET] > MOST_HOPS) {
    ++counters_.received;
    drop(packet, Drop::unknown_port);
    return;
  }
  store<6>(packet.data + TAG_CORE_MAC_OFFSET, peer->first_mac);
  push_tag(packet, uplink_mac_, peer->exit);
  if (!send_up(packet)) {
    count_drop(packet.position, Drop::queue_full);
  }
}

// An order that is lost is given again, or made needless by time.
void Output::order_elements(std::span<const uint8_t> signals) {
  flush();
  if (std::optional<Packet> packet = buffers_.copy_of(signals, Packet{})) {
    push_tag(*packet, uplink_mac_, NO_PORT);
    address_to_elements(*packet, uplink_mac_, ORDER_CLASS);
    std::ignore = send_up(*packet);
  }
}

void Output::order_switch(uint32_t bucket, std::span<const uint8_t> order, uint64_t position) {
  flush();
  Packet cause{};
  cause.position = position;
  if (std::optional<Packet> packet = buffers_.copy_of(order, cause)) {
    push_tag(*packet, uplink_mac_, NO_PORT, bucket);
    store<3>(packet->data + TAG_CLASS_ID_OFFSET, FLOW_CLASS);
    std::ignore = send_up(*packet);
  }
}

bool Output::send_up(const Packet& packet) {
  if (events_ != nullptr) {
    record_sent(packet, NO_PORT, EventKind::relayed);
  }
  Device* uplink = attachments_.front().wire;
  if (uplink == nullptr) {
    Buffers::release(packet);
  }
  return uplink == nullptr || uplink->send(core_, {&packet, 1}) == 1;
}

// Everything that leaves by the port passes here, so nothing for a tunnel goes in the clear.
void Output::send_by_tunnel(const Packet& packet, uint8_t port, EventKind kind) {
  const std::optional<IpView> ip = IpView::of(packet);
  const Tunnel* tunnel =
      ip ? topology_.tunnel_for(port, ip->family, {.src = ip->src, .dst = ip->dst}) : nullptr;
  Drop fault = Drop::too_big;
  if (!ip || tunnel == nullptr) {
    enqueue(packet, port, kind);
  } else if (ip->end - ip->network > tunnel->inner_mtu(topology_.ports[port].mtu)) {
    drop(packet, Drop::too_big);
  } else if (tunnel->path.on_fpga) {
    enqueue(packet, port, kind, tunnel->path.outbound_name);
  } else if (const auto sealed =
                 tunnel->seal(packet, *ip, buffers_, core_, topology_.is_live, fault)) {
    Buffers::release(packet);
    enqueue(*sealed, port, kind);
  } else {
    drop(packet, fault);
  }
}

std::string packed(const Key& key) {
  std::string bytes;
  for (const KeyField& field : KEY_FIELDS) {
    for (const size_t offset : std::span(field.bytes).first(field.size)) {
      bytes.push_back(reinterpret_cast<const char*>(&key)[offset]);
    }
  }
  return bytes;
}

void Output::alert(const Packet& packet, Ruling ruling, const Key& key, uint8_t generation,
                   std::string_view details) {
  record_late({.cause = packet.position,
               .kind = EventKind::alert,
               .ruling = ruling,
               .data = packed(key).append(details),
               .generation = generation},
              packet.time);
}

void Output::record_late(Event event, uint64_t time) {
  if (events_ != nullptr) {
    events_->push_back(std::move(event));
  } else if (event.kind == EventKind::alert && alerts_.size() < MAX_LIVE_ALERTS) {
    event.cause = time;
    alerts_.push_back(std::move(event));
  }
}

void Output::record_sent(const Packet& packet, uint8_t port, EventKind kind) {
  events_->push_back({.cause = packet.position,
                      .kind = is_making_ && kind == EventKind::sent ? EventKind::made : kind,
                      .port = port,
                      .data = {reinterpret_cast<const char*>(packet.data), packet.size}});
}

void Output::flush() {
  while (pending_ != 0) {
    flush_port(static_cast<uint8_t>(std::countr_zero(pending_)));
  }
}

void Output::flush_port(uint8_t port) {
  const std::span packets(batches_[port].packets.data(), std::exchange(batches_[port].count, 0));
  pending_ &= ~(uint64_t{1} << port);
  transmit(packets, port);
}

void Output::withhold(uint8_t port, std::vector<Packet>& frames) {
  Batch& batch = batches_[port];
  frames.insert(frames.end(), batch.packets.begin(), batch.packets.begin() + batch.count);
  batch.count = 0;
  pending_ &= ~(uint64_t{1} << port);
}

void Output::send_withheld(uint8_t port, std::span<const Packet> frames) {
  for (size_t first = 0; first < frames.size(); first += MAX_BURST) {
    transmit(frames.subspan(first, std::min<size_t>(MAX_BURST, frames.size() - first)), port);
  }
}

void Output::transmit(std::span<const Packet> packets, uint8_t port) {
  if (!topology_.ports[port].is_up) [[unlikely]] {
    Buffers::release_burst(packets);
    counters_.dropped[static_cast<size_t>(Drop::link_down)] += packets.size();
    return;
  }
  size_t sent = packets.size();
  if (Device* wire = attachments_[port].wire) {
    sent = wire->send(queue_ != core_ && wire->shares_send_queues() ? queue_ : core_, packets);
  } else {
    Buffers::release_burst(packets);
  }
  counters_.sent[port] += sent;
  counters_.dropped[static_cast<size_t>(Drop::queue_full)] += packets.size() - sent;
}

}  // namespace p4chain
