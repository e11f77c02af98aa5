// A connection that mostly behaves, through two stages. One takes the short way wherever it can,
// and must give out all that the other does.
#include "frames.hpp"

namespace p4chain::stream {
namespace {

using Leaving = std::vector<std::pair<unsigned, Frame>>;

class Box final : public Wire {
 public:
  Box(const std::vector<Use>& uses, const std::array<Flow, SIDES>& flows)
      : stage_(FUZZ_LIMITS, false) {
    stage_.context.limits.checks_sums = true;
    for (const Use& use : uses) {
      stage_.add(use);
    }
    stage_.connect(flows);
  }

  Leaving take(unsigned side, std::vector<Frame> frames, bool hurries) {
    for (size_t done = 0; done < frames.size();) {
      Headers headers;
      const bool is_sound =
          parse_any_frame(frames[done].data(), frames[done].size(), headers) == Drop::none;
      std::vector<uint8_t*> train;
      for (Frame& frame :
           std::span(frames).subspan(done, std::min(LONGEST_TRAIN, frames.size() - done))) {
        train.push_back(frame.data());
      }
      const uint64_t due = stage_.due();
      const PredictedOutcome outcome =
          hurries && is_sound
              ? stage_.take_predicted(side, train, headers.flow.family == FAMILY_IPV6, now)
              : PredictedOutcome{};
      require(outcome.has_timer || stage_.due() >= due, "word of an earlier timer");
      for (const Frame& frame : std::span(frames).subspan(done, outcome.passed)) {
        leaving_.emplace_back(side, frame);
      }
      if (outcome.passed == 0 && is_sound) {
        arriving_ = {side, &frames[done]};
        stage_.take_segment(side, frames[done].data(), headers, *this);
      }
      done += std::max(outcome.passed, 1U);
      for (const Alert& alert : std::exchange(stage_.context.alerts, {})) {
        alerts += std::to_string(done) + alert.text;
      }
    }
    if (stage_.due() <= now) {
      stage_.tick(*this, false);
    }
    return std::exchange(leaving_, {});
  }

  [[nodiscard]] uint64_t due() const { return stage_.due(); }

  std::string alerts;

 private:
  void keep(uint32_t end) override {
    leaving_.emplace_back(arriving_.first,
                          Frame(arriving_.second->begin(), arriving_.second->begin() + end));
  }
  std::span<uint8_t> blank(unsigned side, uint32_t size) override {
    return leaving_.emplace_back(side, Frame(size)).second;
  }

  Stage stage_;
  std::pair<unsigned, const Frame*> arriving_{};
  Leaving leaving_;
};

std::vector<Use> uses_from(Input& input, const Flow& flow) {
  static const std::shared_ptr<const StreamFunction> ips(&rules(), [](auto*) {});
  static const std::array<std::shared_ptr<const StreamFunction>, 3> edits{
      std::make_shared<Replace>("aab", "aac"), std::make_shared<Replace>("xy", ""),
      std::make_shared<Replace>("abab", "abab" + std::string(200, 'c'))};
  std::vector<Use> uses{
      {.bytes = ips, .level = input.flag() ? Level::ordered : Level::held, .flow = flow}};
  for (uint32_t count = input.below(3); count > 0; --count) {
    uses.insert(input.flag() ? uses.begin() : uses.end(),
                {.bytes = edits[input.below(edits.size())], .flow = flow});
  }
  return uses;
}

// The end's next segments, or a bare acknowledgement.
std::vector<Frame> next_train(Input& input, const Flow& flow, Control& end) {
  const size_t step = 1 + input.below(80);
  std::string_view text = input.flag() ? input.text(400) : "";
  std::vector<Frame> frames;
  do {
    const std::string_view payload = text.substr(0, step);
    frames.push_back(frame_of(flow, end, payload));
    frames.back().back() ^= input.below(64) == 63 && !payload.empty() ? 1 : 0;
    end.seq += static_cast<uint32_t>(payload.size());
    text.remove_prefix(payload.size());
  } while (!text.empty());
  return frames;
}

void run(Input input) {
  const Flow flow{.src = {.high = 1ULL << 56U},
                  .dst = {.high = 2ULL << 56U},
                  .family = input.flag() ? FAMILY_IPV4 : FAMILY_IPV6,
                  .protocol = TCP};
  const std::array flows{flow, flow.reversed()};
  const std::vector<Use> uses = uses_from(input, flow);
  Box hurried(uses, flows);
  Box plain(uses, flows);
  const Control first{.seq = ~0U - 100,
                      .window = 500,
                      .has_timestamps = input.flag(),
                      .offer = {.mss = 100,
                                .scale = static_cast<int8_t>(input.below(14) - 1),
                                .allows_sack = input.flag()}};
  std::array ends{first, first};
  const auto send = [&](unsigned side, const std::vector<Frame>& frames) {
    Leaving leaving = plain.take(side, frames, false);
    require(hurried.take(side, frames, true) == leaving, "the same frames");
    require(hurried.alerts == plain.alerts && hurried.due() == plain.due(),
            "the same alerts and timers");
    for (auto& [way, frame] : leaving) {
      Headers headers;
      parse_any_frame(frame.data(), frame.size(), headers);
      const Segment segment(frame.data(), headers);
      if (uint32_t& next = ends[1 - way].ack; segment.seq == next) {
        next += static_cast<uint32_t>(segment.payload().size());
      }
    }
  };
  for (unsigned side = 0; side < SIDES; ++side) {
    ends[side].flags = side == 0 ? SYN : SYN | ACK;
    ends[side].ack = first.seq + 1;
    send(side, {frame_of(flows[side], ends[side], "")});
    ends[side].flags = ACK;
    ++ends[side].seq;
  }
  while (!input.empty()) {
    const unsigned side = input.below(2);
    const uint32_t manner = input.below(16);
    Control& end = ends[side];
    end.window = manner == 1 ? static_cast<uint16_t>(input.byte() * 3) : end.window;
    end.timestamp += manner == 2 ? input.below(3) - 1 : 0;
    end.seq -= manner == 3 ? input.below(40) - 20 : 0;
    hurried.now = plain.now += manner == 4 ? uint64_t{input.byte()} * 10'000'000 : 0;
    send(side, manner == 5
                   ? std::vector<Frame>{next_frame(input, flows[side], end.seq - 50, end.ack - 50)}
                   : next_train(input, flows[side], end));
  }
}

}  // namespace
}  // namespace p4chain::stream

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  p4chain::stream::run({data, size});
  p4chain::stream::require(p4chain::stream::Account::total() == 0, "all memory given back");
  return 0;
}
