// One core without devices, with a whole worker or only its state, and frames for it.
#pragma once

#include <gtest/gtest.h>

#include "dpdk.hpp"
#include "plans.hpp"
#include "worker/worker.hpp"

namespace p4chain::rig {

using stream::Frame;

constexpr Flow flow_from(uint8_t protocol, uint16_t client_port = 40000) {
  return {.src = host(1),
          .dst = host(2),
          .src_port = client_port,
          .dst_port = 80,
          .family = FAMILY_IPV4,
          .protocol = protocol,
          .port = LAN};
}

// The other direction, as it comes by the other port.
inline Flow answer_to(const Flow& flow, uint8_t port = WAN) {
  Flow answer = flow.reversed();
  answer.port = port;
  return answer;
}

inline Frame frame_for(const Flow& flow, std::string_view payload, stream::Control control = {}) {
  const uint32_t header_size = flow.protocol == TCP ? stream::TCP_HEADER_SIZE : 8;
  Frame frame(AFTER_IPV4 + header_size + payload.size());
  uint8_t* ip = &frame[ETHERNET_SIZE];
  uint8_t* transport = &frame[AFTER_IPV4];
  store<4>(ip - 2, uint32_t{TYPE_IPV4} << 16U | 0x4500U);
  store<2>(ip + 2, frame.size() - ETHERNET_SIZE);
  store<2>(ip + 8, 64U << 8U | flow.protocol);
  flow.src.write(FAMILY_IPV4, ip + 12);
  flow.dst.write(FAMILY_IPV4, ip + 16);
  fill_ipv4_checksum(ip);
  store<4>(transport, uint32_t{flow.src_port} << 16U | flow.dst_port);
  if (flow.protocol == TCP) {
    store<8>(transport + 4, uint64_t{control.seq} << 32U | control.ack);
    store<4>(transport + 12, (0x5000U | control.flags) << 16U | 8192U);
  } else {
    store<2>(transport + 4, header_size + payload.size());
  }
  std::copy_n(payload.data(), payload.size(), transport + header_size);
  fill_transport_checksum(transport, frame.size() - AFTER_IPV4, flow.protocol, flow.src, flow.dst);
  return frame;
}

inline Headers headers_of(const Frame& frame) {
  Headers headers;
  EXPECT_EQ(parse_any_frame(frame.data(), static_cast<uint32_t>(frame.size()), headers),
            Drop::none);
  return headers;
}

struct Sent {
  Frame frame;
  Flow flow;  // with the port that it left by
  std::string payload;
  stream::Control control;
};

class Ports {
 public:
  explicit Ports(std::shared_ptr<const Plan> first) : plan(std::move(first)) {
    bucket_map.keepers[0] = 0;
    output.record_in(&events);
  }

  [[nodiscard]] Packet packet_of(const Frame& frame, uint8_t port) const {
    Packet cause{};
    cause.port = port;
    cause.time = now;
    const std::optional<Packet> packet = buffers.copy_of(frame, cause);
    return packet ? *packet : throw std::bad_alloc();
  }

  // As the pipeline would give it to the worker.
  [[nodiscard]] Packet tagged(const Frame& frame, uint8_t port, uint32_t class_id = 0) const {
    Packet packet = packet_of(frame, port);
    push_tag(packet, 0, 0);
    store<3>(packet.data + TAG_CLASS_ID_OFFSET, class_id);
    packet.data[TAG_INGRESS_PORT_OFFSET] = port;
    packet.data[TAG_GENERATION_OFFSET] = plan->generation;
    return packet;
  }

  [[nodiscard]] Transit transit_of(const Frame& frame) const {
    return {.packet = packet_of(frame, LAN), .headers = headers_of(frame)};
  }

  // Both give what has left since the last call: by the ports, and to servers or elements.
  std::vector<Sent> take_sent() {
    std::vector<Sent> all;
    for (const Event& event : take(false)) {
      Frame frame(event.data.begin() + (topology.uplink ? TAG_SIZE : 0), event.data.end());
      Headers headers = headers_of(frame);
      headers.flow.port = event.port;
      Sent& sent = all.emplace_back();
      sent.frame = frame;
      sent.flow = headers.flow;
      if (!headers.is_fragment()) {
        sent.payload.assign(frame.begin() + headers.transport_header_end,
                            frame.begin() + headers.end);
      }
      if (headers.flow.protocol == TCP) {
        const stream::Segment segment(frame.data(), headers);
        EXPECT_TRUE(segment.has_right_checksum());
        sent.control = static_cast<const stream::Control&>(segment);
      }
    }
    return all;
  }
  std::vector<std::string> take_relayed() {
    std::vector<std::string> all;
    for (const Event& event : take(true)) {
      all.push_back(event.data.substr(2 * TAG_SIZE));
    }
    return all;
  }

  uint64_t dropped(Drop reason) { return output.counters().dropped[static_cast<size_t>(reason)]; }

  std::shared_ptr<const Plan> plan;
  const Buffers& buffers = test_buffers();
  Topology topology = plan->topology;
  BucketMap bucket_map;
  std::vector<Attachment> attachments{topology.ports.size()};
  LinkCommons commons{.topology = topology, .buffers = buffers, .is_live = false};
  std::vector<Event> events;
  Output output{0, topology, bucket_map, buffers, attachments};
  Link link{commons, output};
  uint64_t now = 0;

 private:
  std::vector<Event> take(bool is_relayed) {
    output.flush();
    const auto wanted = std::ranges::stable_partition(events, [&](const Event& event) {
      return is_relayed ? event.kind != EventKind::relayed
                        : event.kind != EventKind::sent && event.kind != EventKind::made;
    });
    std::vector<Event> taken(wanted.begin(), wanted.end());
    events.erase(wanted.begin(), wanted.end());
    return taken;
  }
};

// For one part of a worker by itself. What that gives back to the packet path ends here.
class Parts final : public Ports, public PacketPath {
 public:
  explicit Parts(const std::shared_ptr<const Plan>& first) : Ports(first) { adopt(first); }
  explicit Parts(const proto::Plan& first) : Parts(plan_from(first)) {}

  Generation adopt(std::shared_ptr<const Plan> next) {
    plan = std::move(next);
    return state.adopt(plan, [this](const Sessions& /*sessions*/, Sessions::Ref /*ref*/,
                                    Sessions::Ending ending) { endings.push_back(ending); });
  }

  // A session that nothing translates.
  Sessions::Ref open(const Flow& flow) {
    const std::vector<uint8_t> block(plan->block_size + 1);
    Drop fault = Drop::none;
    return state.add({{}, {flow, answer_to(flow)}}, {}, block.data(), fault);
  }

  void redirect(const Transit& transit, const Handoff& handoff) override {
    redirected.emplace_back(Frame(transit.packet.data, transit.packet.data + transit.packet.size),
                            handoff);
    Buffers::release(transit.packet);
  }
  void take_fragment(const Transit& /*transit*/) override { ADD_FAILURE(); }
  Drop run_service_path(Transit& /*transit*/, uint16_t /*service_path*/,
                        std::span<const uint32_t> /*cases*/) override {
    ADD_FAILURE();
    return Drop::none;
  }
  void give_to_proxy(const Transit& /*transit*/, Sessions::Ref /*ref*/,
                     const Headers* /*quote*/) override {
    ADD_FAILURE();
  }

  WorkerState state{
      .core = 0, .bucket_map = bucket_map, .buffers = buffers, .link = link, .output = output};
  std::vector<Sessions::Ending> endings;
  std::vector<std::pair<Frame, Handoff>> redirected;
};

class Box final : public Ports {
 public:
  explicit Box(const proto::Plan& first) : Ports(plan_from(first)) {}

  // Each gives what comes out.
  std::vector<Sent> send(const Frame& frame, uint8_t port, uint32_t class_id = 0) {
    Packet packet = tagged(frame, port, class_id);
    worker.process({&packet, 1});
    worker.flush();
    return take_sent();
  }
  std::vector<Sent> send(const Flow& flow, std::string_view payload, stream::Control control = {}) {
    return send(frame_for(flow, payload, control), flow.port);
  }
  std::vector<Sent> wait(uint32_t seconds) {
    now += seconds * SECOND;
    worker.advance(static_cast<uint32_t>(now / SECOND));
    worker.tick(now, 0);
    worker.flush();
    return take_sent();
  }

  // With a server behind the box. Both ends' next byte is then number 1.
  void connect(const Flow& flow) {
    EXPECT_EQ(send(flow, "", {.flags = SYN}).size(), 1U);
    EXPECT_EQ(send(answer_to(flow), "", {.ack = 1, .flags = SYN | ACK}).size(), 1U);
    EXPECT_EQ(send(flow, "", {.seq = 1, .ack = 1, .flags = ACK}).size(), 1U);
  }

  // With a service of the box. Gives the number of that one's next byte.
  uint32_t connect_to_service(const Flow& flow) {
    const stream::Control answer = send(flow, "", {.flags = SYN}).at(0).control;
    EXPECT_EQ(answer.flags, SYN | ACK);
    Packet packet =
        tagged(frame_for(flow, "", {.seq = 1, .ack = answer.seq + 1, .flags = ACK}), LAN);
    worker.process({&packet, 1});
    worker.flush();
    return answer.seq + 1;
  }

  // That the first session's `counter` has seen.
  uint64_t counted() {
    worker.flow_table().visit_some(SIZE_MAX, SIZE_MAX, &Sessions::collect);
    for (const std::vector<GroupCount>& groups : worker.report(true).groups) {
      if (!groups.empty()) {
        return groups.front().tally.packets;
      }
    }
    return 0;
  }

  FlowTable flows{plan->session_limit, 1};
  Worker worker{
      0,    plan,   bucket_map, buffers,
      link, output, flows,      [](unsigned /*core*/, const Packet& /*packet*/) {
        ADD_FAILURE(); }};
};

inline std::string payloads_by(uint8_t port, const std::vector<Sent>& all) {
  std::string bytes;
  for (const Sent& sent : all) {
    bytes += sent.flow.port == port ? sent.payload : "";
  }
  return bytes;
}

}  // namespace p4chain::rig
