#include "worker/held_entries.hpp"

namespace p4chain {

HeldEntries::~HeldEntries() {
  for (const Pause& pause : pauses_) {
    std::ranges::for_each(pause.withheld, Buffers::release);
  }
  // The kernel's memory can serve the next data plane.
  for (const auto& [number, time] : shedding_) {
    table_.set_shedding(number, false);
  }
}

void HeldEntries::will_handle(uint32_t number, const Transit& transit) {
  const Headers& headers = transit.headers;
  const uint8_t* frame = transit.packet.data;
  const uint32_t digest = digest_of(frame + headers.network, frame + headers.transport,
                                    headers.end - headers.transport, headers.flow.protocol);
  Gate(table_.entry(number)).hold_at_least_until(digest);
  shared_.wait_for_runner(table_.entry(number));
  if (const auto pause = std::ranges::find(pauses_, number, &Pause::number);
      pause != pauses_.end()) {
    state_.output.flush();
    pause->digest = digest;
    withholding_ = &*pause;
    return;
  }
  const bool has_data = headers.flow.protocol == TCP && headers.end > headers.transport_header_end;
  handled_.push_back({.number = number, .digest = digest, .has_data = has_data});
}

void HeldEntries::has_handled() {
  if (Pause* pause = std::exchange(withholding_, nullptr)) {
    pause->queue = state_.output.queue();
    state_.output.withhold(pause->egress, pause->withheld);
  }
}

void HeldEntries::has_sent() {
  for (const Handled& handled : handled_) {
    if (Gate(table_.entry(handled.number)).open_after(handled.digest)) {
      catch_up(handled.number);
    } else {
      fall_behind(handled);
    }
  }
  handled_.clear();
  if (!shedding_.empty() && std::exchange(looked_at_, state_.now) != state_.now) [[unlikely]] {
    end_silences();
  }
  std::erase_if(pauses_, [this](const Pause& pause) {
    const bool has_caught_up = !behind_.contains(pause.number ^ 1U) &&
                               Gate(table_.entry(pause.number)).waits_for(pause.digest);
    const bool is_over =
        has_caught_up || state_.now >= pause.until || pause.withheld.size() >= MOST_WITHHELD;
    if (is_over) {
      resume(pause);
    }
    return is_over;
  });
}

void HeldEntries::fall_behind(const Handled& handled) {
  const Gate gate(table_.entry(handled.number));
  // A packet like this one has opened it already.
  if (gate.is_open()) {
    return;
  }
  Backlog& backlog = behind_[handled.number];
  backlog.has_overflowed |= state_.now < shared_.overflows_until.load(std::memory_order_relaxed);
  const uint32_t other = handled.number ^ 1U;
  flow_entry& answers = table_.entry(other);
  const auto is_of_session = [&](const Pause& pause) { return pause.number / 2 == other / 2; };
  if (backlog.has_overflowed) {
    shedding_[handled.number] = state_.now;
    table_.set_shedding(handled.number, true);
  } else if (++backlog.packets == BEHIND_BEFORE_PAUSE && handled.has_data &&
             answers.key.rest != 0 && (answers.flags & FLOW_CHECKS_WINDOW) != 0 &&
             pauses_.size() < MOST_PAUSES && std::ranges::none_of(pauses_, is_of_session)) {
    Gate(answers).hold_at_least_until(GATE_HELD);
    pauses_.push_back({.number = other,
                       .until = state_.now + LONGEST_PAUSE,
                       .egress = table_.hop(answers.hop).egress});
  }
}

void HeldEntries::catch_up(uint32_t number) {
  behind_.erase(number);
  if (shedding_.erase(number) != 0) {
    table_.set_shedding(number, false);
  }
}

void HeldEntries::end_silences() {
  std::erase_if(shedding_, [this](const auto& item) {
    const bool is_silent = state_.now > item.second + LONGEST_SILENCE;
    if (is_silent) {
      table_.set_shedding(item.first, false);
    }
    return is_silent;
  });
}

void HeldEntries::resume(const Pause& pause) {
  const unsigned usual = state_.output.queue();
  state_.output.use_queue_of(pause.queue);
  state_.output.send_withheld(pause.egress, pause.withheld);
  state_.output.use_queue_of(usual);
  std::ignore = Gate(table_.entry(pause.number)).open_after(pause.digest);
}

void HeldEntries::forget(uint32_t number) {
  std::erase_if(handled_, [&](const Handled& handled) { return handled.number == number; });
  catch_up(number);
  if (const auto pause = std::ranges::find(pauses_, number, &Pause::number);
      pause != pauses_.end()) {
    resume(*pause);
    pauses_.erase(pause);
  }
}

}  // namespace p4chain
