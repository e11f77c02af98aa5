// One core's worker: finds each packet's session once, and runs what is left of its chain.
#pragma once

#include <functional>
#include <optional>

#include "ports/link.hpp"
#include "worker/detour.hpp"
#include "worker/fragments.hpp"
#include "worker/plan.hpp"

namespace p4chain {

struct WorkerReport {
  uint32_t sessions = 0;
  std::vector<Tally> cases;
  std::vector<std::vector<GroupCount>> groups;  // by function
};

class Worker {
 public:
  using HandOver = std::function<void(unsigned core, const Packet& packet)>;

  Worker(unsigned core, const Plan& plan, const Buffers& buffers, Link& link, Output& output,
         HandOver hand_over);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() = default;

  // Takes over packets that bear a tag or a detour.
  void process(std::span<Packet> packets);
  void advance(uint32_t second);
  void give_up_fragments() { fragments_.expire(UINT64_MAX); }
  [[nodiscard]] WorkerReport report(bool with_groups) const;

 private:
  struct Transit {
    Packet packet{};
    Headers headers{};
    const Detour* detour = nullptr;
    Sessions::Ref guess = Sessions::NONE;

    [[nodiscard]] Key key() const {
      return detour != nullptr && detour->datagram_key ? *detour->datagram_key
                                                       : key_of(packet, headers);
    }
    [[nodiscard]] const Translation* hairpin() const {
      return detour != nullptr && detour->hairpin ? &*detour->hairpin : nullptr;
    }
  };

  struct Verdict {
    Drop drop = Drop::none;
    Ruling ruling{};
  };

  // worker.cpp: finding the session.
  bool parse(Transit& transit, uint8_t port, uint32_t bucket);
  void process_tagged(std::span<const Packet> packets);
  void take_fragment(const Transit& transit);
  void redirect(const Packet& packet, const Detour& detour);
  void resume(const Packet& packet, const Detour& detour);
  void dispatch(Transit& transit, uint32_t hash, uint32_t class_id);
  bool follow_error(Transit& transit);

  // worker.cpp: a session's later packets.
  void follow(const Transit& transit, Sessions::Ref ref, const Headers* quote);
  [[nodiscard]] static Ends ends_at(const Transit& transit, Session& session, unsigned direction,
                                    const Step& step, const Headers* quote);
  [[nodiscard]] Key key_at(const Transit& transit, Session& session, unsigned direction,
                           const Ends& ends) const;
  Drop visit_with_view(const Transit& transit, Sessions::Ref ref, const Step& step,
                       const Headers* quote, Visit& visit);

  // first_packet.cpp: packets of no session.
  void start(const Transit& transit, uint32_t hash, uint32_t class_id);
  void take_local(const Transit& transit, uint8_t to);
  void run_lane(const Transit& transit, uint32_t hash, uint16_t lane,
                std::span<const uint32_t> cases);
  Verdict run_functions(const Transit& transit, const Lane& lane, std::span<const uint32_t> cases,
                        Flow& flow, bool keeps);
  Drop open(const Transit& transit, uint32_t hash, uint16_t lane, const Flow& leaving,
            uint8_t egress);
  void close(const Lane& lane, const Flow& first, uint8_t* block);

  Drop call(const Step& step, Visit& visit) {
    cases_[step.first_counter + visit.rule].add(1, visit.size);
    return visit.rule == step.skipping_case ? Drop::none : step.function->visit(visit);
  }
  void act_on(const Transit& transit, const Step& step, Visit& visit, const Key& key);

  const Plan& plan_;
  const Buffers& buffers_;
  Link& link_;
  Output& output_;
  HandOver hand_over_;
  Mappings mappings_;
  CoreContext context_;
  Sessions sessions_;
  Fragments fragments_;
  std::vector<Tally> cases_;
  std::vector<uint8_t> new_block_;  // filled by a first packet, and kept only if it passes
  std::array<Transit, MAX_BURST> burst_{};
  uint32_t second_ = 0;
};

}  // namespace p4chain
