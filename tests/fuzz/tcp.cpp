// Any segments, fragments and timers through a stage. Whatever they are, a receiver must never get
// two versions of a byte, nor the text that a function removes, and no memory may stay behind.
#include <map>

#include "frames.hpp"
#include "stream/ip_reassembly.hpp"

namespace p4chain::stream {
namespace {

class Reader final : public StreamFunction {
  struct Own final : Handler {
    void on_data(Stream& stream) override { stream.pass(stream.size()); }
  };

  [[nodiscard]] std::unique_ptr<Handler> open(const Connection& /*connection*/) const override {
    return std::make_unique<Own>();
  }
};

class Receivers final : public Wire {
 public:
  void keep(uint32_t end) override {
    frames_.emplace_back(side, Frame(arriving.begin(), arriving.begin() + end));
  }

  std::span<uint8_t> blank(unsigned way, uint32_t size) override {
    return frames_.emplace_back(way, Frame(size)).second;
  }

  void check() {
    for (auto& [way, frame] : std::exchange(frames_, {})) {
      Headers headers;
      require(parse_any_frame(frame.data(), frame.size(), headers) == Drop::none, "a sound frame");
      const Segment segment(frame.data(), headers);
      require(segment.has_right_checksum(), "a right checksum");
      if ((segment.flags & SYN) != 0) {
        got_ = {};
      }
      // The ordered layer lets by what lies before the place where it picked a connection up.
      if (!has_begun_[way] && (segment.flags & RST) == 0) {
        has_begun_[way] = !segment.payload().empty() || (segment.flags & (SYN | FIN)) != 0;
        is_picked_up_[way] = is_ordered && (segment.flags & SYN) == 0;
      }
      if (is_picked_up_[way]) {
        continue;
      }
      for (uint32_t number = segment.seq; const char byte : segment.payload()) {
        require(got_[way].try_emplace(number++, byte).first->second == byte,
                "one version of a byte");
        require(!is_edited || byte != 'x', "no removed text");
      }
    }
  }

  Frame arriving;
  unsigned side = 0;
  bool is_ordered = false;
  bool is_edited = false;

 private:
  std::vector<std::pair<unsigned, Frame>> frames_;
  std::array<std::map<uint32_t, char>, SIDES> got_;
  std::array<bool, SIDES> has_begun_{};
  std::array<bool, SIDES> is_picked_up_{};
};

void cut_and_join(const Frame& frame, const Headers& headers, Input& input) {
  IpReassembly reassembly;
  std::vector<Frame> pieces = fragments_of(frame.data(), headers, {.most = 68, .id = 7});
  std::ranges::rotate(pieces, pieces.begin() + input.below(pieces.size()));
  for (size_t left = pieces.size(); const Frame& piece : pieces) {
    Headers own;
    require(parse_any_frame(piece.data(), piece.size(), own) == Drop::none, "a sound fragment");
    const auto whole = own.is_fragment() ? reassembly.add(piece.data(), own, 0) : std::nullopt;
    if (--left == 0 && pieces.size() > 1) {
      require(whole && std::ranges::equal(std::span(whole->frame).subspan(headers.transport),
                                          std::span(frame).subspan(headers.transport)),
              "the same datagram");
    }
  }
}

void run(Input input) {
  static const auto reader = std::make_shared<Reader>();
  static const auto remover = std::make_shared<Replace>("x", "");
  static const auto grower = std::make_shared<Replace>("aab", std::string(200, 'c'));
  const Flow flow{.src = {.high = 1ULL << 56U},
                  .dst = {.high = 2ULL << 56U},
                  .family = input.flag() ? FAMILY_IPV4 : FAMILY_IPV6,
                  .protocol = TCP};
  const std::array flows{flow, flow.reversed()};
  const std::array bases{uint32_t{input.byte()} << 24U, ~0U - 100};
  const auto level = static_cast<Level>(1 + input.below(3));
  Stage stage(FUZZ_LIMITS, false);
  Receivers wire;
  wire.is_ordered = level == Level::ordered;
  stage.add({.bytes = reader, .level = level, .is_pinned = true, .flow = flow});
  if (level == Level::resized) {
    stage.add({.bytes = grower, .flow = flow});
    stage.add({.bytes = remover, .flow = flow});
    wire.is_edited = true;
  }
  stage.connect(flows);
  while (!input.empty()) {
    wire.side = input.flag() ? 1 : 0;
    wire.arriving = next_frame(input, flows[wire.side], bases[wire.side], bases[1 - wire.side]);
    if (Headers headers;
        parse_any_frame(wire.arriving.data(), wire.arriving.size(), headers) == Drop::none) {
      if (wire.arriving.size() % 16 == 0) {
        cut_and_join(wire.arriving, headers, input);
      }
      stage.take_segment(wire.side, wire.arriving.data(), headers, wire);
    }
    wire.now += std::array<uint64_t, 3>{0, 1'000'000, 3'000'000'000}[input.below(3)];
    if (stage.due() <= wire.now) {
      stage.tick(wire, false);
    }
    wire.check();
  }
  stage.tick(wire, true);
  wire.check();
}

}  // namespace
}  // namespace p4chain::stream

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  p4chain::stream::run({data, size});
  p4chain::stream::require(p4chain::stream::Account::total() == 0, "all memory given back");
  return 0;
}
