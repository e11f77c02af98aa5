// Any segments, options and timers into a proxy with a cache, a SOCKS server or a stream function.
// Its frames must be sound, with one version of each byte, and no memory may stay behind.
#include <map>

#include "endpoint/proxy.hpp"
#include "functions/cache/service.hpp"
#include "functions/socks/service.hpp"
#include "fuzzing.hpp"
#include "packet/checksum.hpp"

namespace p4chain::endpoint {
namespace {

using stream::Input;
using stream::require;
using Frame = std::vector<uint8_t>;

constexpr Flow CLIENT{.src = {.high = 1ULL << 56U},
                      .dst = {.high = 2ULL << 56U},
                      .src_port = 1,
                      .dst_port = 2,
                      .family = FAMILY_IPV4,
                      .protocol = TCP};
constexpr Flow CHOSEN{.src = CLIENT.src,
                      .dst = CLIENT.dst,
                      .src_port = 3,
                      .dst_port = 4,
                      .family = FAMILY_IPV4,
                      .protocol = TCP};

// What the host at one end has learnt, so that the fuzzer's numbers can lie near the right ones.
struct Peer {
  uint32_t next = 0xFFFF'FF00;
  uint32_t heard = 0;
  uint32_t clock = 0;
  std::map<uint32_t, char> got;
};

class Hosts final : public Wire, public Surroundings {
 public:
  explicit Hosts(Input& input)
      : Surroundings(static_cast<Wire&>(*this)),
        options_{.congestion =
                     Congestion::named(std::array{"cubic", "newreno", "dctcp"}[input.below(3)]),
                 .keepalive_seconds = input.below(3),
                 .ack_delay_milliseconds = static_cast<uint16_t>(input.below(2) * 40),
                 .nagle = input.flag(),
                 .ecn = input.flag()} {
    now = 1'700'000'000 * SECOND;
  }

  void keep(uint32_t /*end*/) override { require(false, "no packet passes a proxy"); }
  std::span<uint8_t> blank(unsigned side, uint32_t size) override {
    return has_buffers ? frames_.emplace_back(side, Frame(size)).second : std::span<uint8_t>();
  }

  [[nodiscard]] Way way_back() const override { return way_of(CLIENT.reversed()); }
  [[nodiscard]] std::optional<Way> way_onward() const override { return way_of(CLIENT); }
  Fault find_way(const Endpoint& /*to*/, const std::function<bool(const Flow&)>& is_taken,
                 Way& way) const override {
    way = way_of(CHOSEN);
    return is_taken(CHOSEN) ? Fault::unreachable : Fault::none;
  }

  void check() {
    for (auto& [side, frame] : std::exchange(frames_, {})) {
      Headers headers;
      require(parse_any_frame(frame.data(), frame.size(), headers) == Drop::none, "a sound frame");
      const Segment segment(frame.data(), headers);
      require(segment.has_right_checksum() && frame.size() <= 14 + 600,
              "a right checksum and size");
      Peer& peer = peers[side];
      if ((segment.flags & SYN) != 0) {
        peer.got.clear();
      }
      for (uint32_t number = segment.seq; const char byte : segment.payload()) {
        require(peer.got.try_emplace(number++, byte).first->second == byte,
                "one version of a byte");
      }
      if ((segment.flags & RST) == 0) {
        peer.heard = segment.seq + segment.payload().size() + ((segment.flags & (SYN | FIN)) != 0);
        peer.clock = segment.timestamp;
      }
    }
  }

  std::array<Peer, 3> peers;
  bool has_buffers = true;

 private:
  [[nodiscard]] Way way_of(const Flow& flow) const {
    return {.flow = flow, .mtu = 600, .options = options_};
  }

  TcpOptions options_;
  std::vector<std::pair<unsigned, Frame>> frames_;
};

uint32_t near(Input& input, uint32_t number) {
  const uint8_t kind = input.below(8);
  return kind < 5 ? number : number + (static_cast<int8_t>(input.byte()) * (1 << (4 * (kind - 5))));
}

Frame segment_from(Input& input, Peer& peer, uint8_t flags, bool is_modern) {
  const std::string_view payload = input.flag() ? input.text(1400) : "";
  Control control{.seq = near(input, peer.next),
                  .ack = near(input, peer.heard),
                  .window = static_cast<uint16_t>(input.flag() ? input.byte() : 60000),
                  .flags = flags,
                  .has_timestamps = is_modern,
                  .timestamp = near(input, 1000),
                  .echo = near(input, peer.clock),
                  .offer = {.mss = static_cast<uint16_t>(input.byte() * 4),
                            .scale = static_cast<int8_t>(is_modern ? input.below(16) : -1),
                            .allows_sack = is_modern}};
  for (unsigned left = (flags & SYN) == 0 ? input.below(4) : 0; left != 0; --left) {
    control.sacks.add(peer.heard - (input.byte() * 8), peer.heard - input.byte());
  }
  stream::Envelope envelope;
  envelope.flow = CLIENT;
  Frame frame(envelope.header_size(control));
  const size_t headers = frame.size();
  frame.insert(frame.end(), payload.begin(), payload.end());
  envelope.write(frame, control);
  store<2>(&frame[12], TYPE_IPV4);
  frame[15] = input.below(4);
  // Anything from the header's length to the last option.
  for (unsigned left = input.below(16) == 15 ? input.below(8) : 0; left != 0; --left) {
    frame[46 + input.below(headers - 46)] = input.byte();
  }
  peer.next += payload.size() + ((flags & (SYN | FIN)) != 0);
  return frame;
}

void add_functions(Proxy& proxy, Input& input) {
  stream::Use use{.flow = CLIENT};
  use.service = input.flag() ? make_socks_service(input.flag() ? Options{{"a", "b"}} : Options{})
                             : std::make_shared<Cache>(4096, 1024);
  proxy.add(use);
  if (input.flag()) {
    proxy.add({.http = std::make_shared<stream::HttpFunction>(), .flow = CLIENT});
  }
}

void run(Input& input) {
  Hosts hosts(input);
  stream::Limits limits = stream::FUZZ_LIMITS;
  limits.backlog = input.below(4) == 3 ? 0 : 1;
  Proxy proxy(limits);
  proxy.context.is_replay = true;
  add_functions(proxy, input);
  const bool is_modern = input.flag();
  while (!input.empty()) {
    const uint8_t action = input.byte();
    const auto side = static_cast<Side>(action % 3);
    hosts.has_buffers = action < 250;
    if (action / 3 % 8 == 7) {
      hosts.now += MILLISECOND << input.below(18);
      proxy.tick(hosts);
    } else {
      constexpr std::array<uint8_t, 6> USUAL{ACK, SYN, SYN | ACK, ACK | FIN, ACK, ACK};
      const uint8_t flags = action / 3 % 8 == 6 ? input.byte() : USUAL[action / 3 % 8];
      Frame frame = segment_from(input, hosts.peers[side], flags, is_modern);
      if (Headers headers; parse_frame(frame.data(), frame.size(), headers) == Drop::none) {
        proxy.take(side, CHOSEN, frame.data(), headers, nullptr, hosts);
      }
    }
    hosts.check();
  }
}

}  // namespace
}  // namespace p4chain::endpoint

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  p4chain::stream::Input input(data, size);
  p4chain::endpoint::run(input);
  p4chain::stream::require(p4chain::stream::Account::total() == 0, "no memory left behind");
  return 0;
}
