#include "ports/output.hpp"

#include <algorithm>
#include <bit>

namespace p4chain {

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
  if (topology_.uplink && topology_.uplink->kernel_bucket) {
    relay(packet, *topology_.uplink->kernel_bucket,
          NoteHead{.errand = Errand::kernel, .port = port});
    Buffers::release(packet);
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

void Output::passed_by(const Packet& packet) {
  if (events_ != nullptr) {
    events_->push_back({.cause = packet.position, .kind = EventKind::passed_by});
  }
  Buffers::release(packet);
}

void Output::relay_bytes(const Packet& packet, uint32_t bucket, std::span<const uint8_t> note) {
  std::vector<uint8_t> frame(packet.size + DETOUR_NOTE_SIZE);
  std::ranges::copy(note, std::ranges::copy(bytes_of(packet), frame.begin()).out);
  std::optional<Packet> copy = buffers_.copy_of(frame, packet);
  if (!copy) {
    count_drop(packet.position, Drop::queue_full);
    return;
  }
  push_tag(*copy, uplink_mac_, NO_PORT, bucket);
  if (events_ != nullptr) {
    record_sent(*copy, NO_PORT, EventKind::relayed);
  }
  if (Device* uplink = attachments_.front().wire; uplink == nullptr) {
    Buffers::release(*copy);
  } else if (uplink->send(core_, {&*copy, 1}) == 0) {
    count_drop(packet.position, Drop::queue_full);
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

void Output::alert(const Packet& packet, Ruling ruling, const Key& key, uint8_t generation) {
  record_late({.cause = packet.position,
               .kind = EventKind::alert,
               .ruling = ruling,
               .data = packed(key),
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
                      .kind = kind,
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
  size_t sent = packets.size();
  if (Device* wire = attachments_[port].wire) {
    sent = wire->send(core_, packets);
  } else {
    std::ranges::for_each(packets, Buffers::release);
  }
  counters_.sent[port] += sent;
  counters_.dropped[static_cast<size_t>(Drop::queue_full)] += packets.size() - sent;
}

}  // namespace p4chain
