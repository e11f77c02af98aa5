#include "switch/replay.hpp"

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "switch/environment.hpp"

namespace p4chain {
namespace {

constexpr size_t RECORD_HEADER_SIZE = 14;
constexpr size_t FRAMES_AHEAD = 2;
// One byte over the limit is enough to be refused.
constexpr uint32_t LONGEST_KEPT = MAX_FRAME + TAG_SIZE + HANDOFF_NOTE_SIZE + 1;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void exchange_or_yield(Core& core) {
  const size_t handled = core.drain_inbox();
  core.flush();
  if (handled == 0) {
    std::this_thread::yield();
  }
}

// Frames of one step of the timers, so that those run between bursts and not inside one.
template <typename Frames>
Frames take_burst(Frames& frames, uint64_t shift, const Plan& plan) {
  const uint64_t step = plan.has_streams ? TICK : SECOND;
  const uint64_t end = (((frames.front().time + shift) / step) + 1) * step;
  size_t count = 1;
  while (count < std::min<size_t>(MAX_BURST, frames.size()) && frames[count].time + shift < end) {
    ++count;
  }
  return std::exchange(frames, frames.subspan(count)).first(count);
}

}  // namespace

std::vector<Replay::Frame> Replay::frames_of(FrameRecords records) const {
  std::vector<Frame> frames;
  uint64_t latest = 0;
  while (records.size() >= RECORD_HEADER_SIZE) {
    const auto port = load_state<uint16_t>(&records[8]);
    const auto size = load_state<uint32_t>(&records[10]);
    if (port >= commons_.topology.ports.size() || size > records.size() - RECORD_HEADER_SIZE) {
      throw std::invalid_argument("a damaged frame record");
    }
    latest = std::max(latest, load_state<uint64_t>(records.data()));
    frames.push_back({.time = latest,
                      .port = port,
                      .bytes = records.subspan(RECORD_HEADER_SIZE, std::min(size, LONGEST_KEPT))});
    records = records.subspan(RECORD_HEADER_SIZE + size);
  }
  return frames;
}

void Replay::feed(Core& core, std::span<const Frame> frames, uint64_t shift,
                  uint64_t position) const {
  std::array<Packet, MAX_BURST> packets;
  size_t count = 0;
  const auto receive = commons_.topology.uplink ? &Core::receive_tagged : &Core::receive;
  const auto is_small = [](const Frame& frame) {
    return frame.bytes.size() <= Buffers::SMALL_FRAME;
  };
  const bool has_buffers = std::ranges::all_of(frames, is_small) &&
                           commons_.links.buffers.allocate_small({packets.data(), frames.size()});
  for (size_t next = 0; next < frames.size(); ++next) {
    const Frame& frame = frames[next];
    if (next + FRAMES_AHEAD < frames.size()) {
      const std::span<const uint8_t> later = frames[next + FRAMES_AHEAD].bytes;
      prefetch_long(later.data(), later.size());
    }
    if (has_buffers) {
      std::copy_n(frame.bytes.data(), frame.bytes.size(), packets[count].data);
      packets[count].size = static_cast<uint32_t>(frame.bytes.size());
    }
    // Only when the cores run freely can all the buffers be in other cores' inboxes.
    while (!has_buffers && !commons_.links.buffers.fill(packets[count], frame.bytes)) {
      (core.*receive)({packets.data(), std::exchange(count, 0)});
      exchange_or_yield(core);
    }
    Packet& packet = packets[count++];
    packet.port = frame.port;
    packet.time = std::max(frame.time + shift, now_);
    packet.position = position++;
  }
  (core.*receive)({packets.data(), count});
}

// Events from timers come in the packets' order, whichever cores held them.
void Replay::on_every_core(std::vector<Event>* events, const std::function<void(Core&)>& action) {
  const auto before = static_cast<ptrdiff_t>(events != nullptr ? events->size() : 0);
  for (const auto& core : commons_.cores) {
    core->output().record_in(events);
    action(*core);
  }
  stream::Account::tell_others();  // the next call may come on another thread
  if (events != nullptr) {
    std::ranges::stable_sort(events->begin() + before, events->end(), {}, &Event::cause);
  }
}

void Replay::record_meanwhile(bool does) {
  for (const auto& core : commons_.cores) {
    core->output().record_in(does ? &meanwhile_ : nullptr);
  }
}

double Replay::run_in_step(FrameRecords records, std::vector<Event>* events) {
  const std::vector<Frame> all = frames_of(records);
  if (events != nullptr) {
    std::ranges::move(meanwhile_, std::back_inserter(*events));
  }
  meanwhile_.clear();
  const auto start = std::chrono::steady_clock::now();
  for (std::span<const Frame> left = all; !left.empty();) {
    const auto burst = take_burst(left, 0, *commons_.plan);
    on_every_core(
        events, [&](Core& core) { core.set_time(std::max(now_, burst.front().time), position_); });
    feed(*commons_.cores.front(), burst, 0, position_);
    for (const auto& core : commons_.cores) {
      core->flush();
    }
    position_ += burst.size();
    now_ = std::max(now_, burst.back().time);
  }
  on_every_core(nullptr, [](Core&) {});
  return seconds_since(start);
}

double Replay::run_freely(FrameRecords records, uint64_t rounds, uint64_t period) {
  const auto cores = static_cast<unsigned>(commons_.cores.size());
  // As a network card would, each core takes in some pairs of hosts, which keeps their order.
  std::vector<std::vector<Frame>> shares(cores);
  for (const Frame& frame : frames_of(records)) {
    Headers headers;
    parse_any_frame(frame.bytes.data(), static_cast<uint32_t>(frame.bytes.size()), headers);
    shares[session_hash({.src = headers.flow.src, .dst = headers.flow.dst}, 0) % cores].push_back(
        frame);
  }
  commons_.in_step = false;
  // The cores meet after each round, so that their clocks stay within one round of each other.
  std::atomic<uint64_t> finished = 0;
  const auto run = [&](unsigned number) {
    Core& core = *commons_.cores[number];
    for (uint64_t round = 1; round <= rounds; ++round) {
      for (std::span<const Frame> left = shares[number]; !left.empty();) {
        const auto burst = take_burst(left, round * period, *commons_.plan);
        core.set_time(burst.front().time + (round * period));
        feed(core, burst, round * period, 0);
        core.drain_inbox();
        core.flush();
        while (!commons_.queues.may_poll(number)) {
          exchange_or_yield(core);
        }
      }
      for (++finished; finished < round * cores;) {
        exchange_or_yield(core);
      }
    }
  };
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> threads;
    threads.reserve(cores);
    for (unsigned number = 0; number < cores; ++number) {
      threads.push_back(
          start_core_thread(number, cores, [&, number](const std::stop_token&) { run(number); }));
    }
  }
  commons_.in_step = true;
  commons_.settle();
  on_every_core(nullptr, [](Core& core) { core.flush(); });
  return seconds_since(start);
}

void Replay::finish(std::vector<Event>* events) {
  on_every_core(events, [this](Core& core) {
    core.worker().datagrams().expire(UINT64_MAX);
    core.worker().tick(now_, position_ - 1, true);
    core.flush();
  });
  on_every_core(nullptr, [](Core&) {});
}

}  // namespace p4chain
