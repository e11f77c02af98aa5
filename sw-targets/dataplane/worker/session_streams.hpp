// A session's stream functions. They stay with it through changes of plan.
#pragma once

#include "endpoint/proxy.hpp"
#include "io/bucket_map.hpp"
#include "packet/buffers.hpp"
#include "stream/stage.hpp"
#include "worker/timers.hpp"

namespace p4chain {

struct SessionStreams {
  // Stream functions share a stage unless a function that sees every packet stands between them.
  struct PlacedStage {
    std::unique_ptr<stream::Stage> stage;
    size_t position;  // how many of those come before it
  };

  [[nodiscard]] uint64_t due() const {
    uint64_t earliest = proxy ? proxy->due() : stream::NEVER;
    for (const PlacedStage& place : stages) {
      earliest = std::min(earliest, place.stage->due());
    }
    return earliest;
  }

  [[nodiscard]] bool has_stopped() const {
    return (proxy && proxy->is_spent()) ||
           std::ranges::any_of(stages,
                               [](const PlacedStage& place) { return place.stage->has_stopped(); });
  }

  [[nodiscard]] bool is_one_stage_here() const {
    return stages.size() == 1 && !proxy && !owner && pinned_at == NO_SERVER;
  }

  // The proxy counts as a last one.
  [[nodiscard]] size_t stage_count() const { return stages.size() + (proxy ? 1 : 0); }
  [[nodiscard]] size_t position_of(size_t place) const {
    return place < stages.size() ? stages[place].position : proxy_position;
  }

  std::vector<PlacedStage> stages;
  std::unique_ptr<endpoint::Proxy> proxy;
  // If the client is another session's proxy: that session's forward flow.
  std::unique_ptr<const Flow> owner;
  Timers::Alarm alarm;
  Flow forward{};
  // If they could not follow the bucket: the server that has them, and gets the packets.
  uint16_t pinned_at = NO_SERVER;
  uint8_t proxy_position = 0;
  bool has_no_server = false;  // the proxy is all that its client talks to
  bool is_of_earlier_plan = false;
};

// A packet that a stage gives out.
struct Emission {
  Packet packet;
  uint8_t side;
  uint8_t place;      // of the stage, among its session's
  uint32_t kept_end;  // 0 unless it is the packet that came
};

// Adds to a list, which also holds those of the stages further out that are still at work.
class Emitter final : public stream::Wire {
 public:
  Emitter(const Buffers& buffers, std::vector<Emission>& list, const Packet& cause, unsigned side,
          size_t place)
      : first(list.size()),
        buffers_(buffers),
        list_(list),
        cause_(cause),
        side_(static_cast<uint8_t>(side)),
        place_(static_cast<uint8_t>(place)) {
    now = cause.time;
  }

  void keep(uint32_t end) override {
    Emission& kept = list_.emplace_back();
    copy_packet(kept.packet, cause_);
    kept.side = side_;
    kept.place = place_;
    kept.kept_end = end;
    has_kept = true;
  }

  std::span<uint8_t> blank(unsigned side, uint32_t size) override {
    const std::optional<Packet> packet = buffers_.blank(size, cause_);
    if (!packet) {
      return {};
    }
    list_.push_back(
        {.packet = *packet, .side = static_cast<uint8_t>(side), .place = place_, .kept_end = 0});
    return {packet->data, size};
  }

  void leave_to_card(uint16_t segment_size) override {
    Buffers::leave_to_card(list_.back().packet, segment_size);
  }

  size_t first;
  bool has_kept = false;

 private:
  const Buffers& buffers_;
  std::vector<Emission>& list_;
  const Packet& cause_;
  uint8_t side_;
  uint8_t place_;
};

}  // namespace p4chain
