// Reads a plan's tunnels.
#include <stdexcept>

#include "functions/ipsec/esp_tunnel.hpp"
#include "functions/registry.hpp"
#include "p4chain/proto/plan.pb.h"
#include "packet/messages.hpp"

namespace p4chain {
namespace {

size_t read_key(std::string_view bytes, std::span<uint8_t> into) {
  if (bytes.size() > into.size()) {
    throw std::invalid_argument("a tunnel's key is too long");
  }
  std::copy_n(bytes.data(), bytes.size(), into.begin());
  return bytes.size();
}

EspTunnel::Direction direction_from(const proto::Tunnel::Association& given, bool is_outbound,
                                    const Tunnels* earlier, unsigned cores) {
  const uint64_t identity = given.identity();
  auto numbers = SequenceNumbers::of(identity, is_outbound, earlier == nullptr);
  for (const auto& each : earlier != nullptr ? *earlier : Tunnels()) {
    const auto& tunnel = dynamic_cast<const EspTunnel&>(*each);
    for (const EspTunnel::Direction& direction :
         is_outbound ? std::span(&tunnel.out, 1) : tunnel.in) {
      if (direction.association->numbers == numbers) {
        return {.association = direction.association, .name = Narrowed{given.name()}};
      }
    }
  }
  elements::EspKeys keys{};
  keys.cipher_size = static_cast<uint8_t>(read_key(given.cipher_key(), keys.cipher));
  read_key(given.salt(), keys.salt);
  read_key(given.integrity_key(), keys.integrity);
  return {
      .association = std::make_shared<Association>(
          keys, identity, given.spi(), uint8_t{Narrowed{given.suite()}}, std::move(numbers), cores),
      .name = Narrowed{given.name()}};
}

// The first and the last address of its one interval.
std::array<Address, 2> range_from(const proto::Intervals& range) {
  const auto halves = numbers_from<uint64_t>(range.halves());
  return {
      {{.high = halves.at(0), .low = halves.at(1)}, {.high = halves.at(2), .low = halves.at(3)}}};
}

}  // namespace

// Associations that `earlier` has too go on with their sequence numbers and replay windows.
std::shared_ptr<const Tunnel> make_ipsec_tunnel(const proto::Tunnel& given, const Tunnels* earlier,
                                                unsigned cores) {
  auto tunnel =
      std::make_shared<EspTunnel>(Tunnel::Path{.port = Narrowed{given.port()},
                                               .family = Narrowed{given.peer().family()},
                                               .protocol = elements::ESP,
                                               .local = address_from(given.local()),
                                               .peer = address_from(given.peer()),
                                               .outbound_name = Narrowed{given.outgoing().name()},
                                               .on_fpga = given.on_fpga()});
  tunnel->has_window = given.has_window();
  for (const proto::Selector& own : given.selectors()) {
    tunnel->selectors.push_back({.family = Narrowed{own.family()},
                                 .near = range_from(own.near()),
                                 .far = range_from(own.far())});
  }
  tunnel->out = direction_from(given.outgoing(), true, earlier, cores);
  for (const proto::Tunnel::Association& inbound : given.incoming()) {
    tunnel->in.push_back(direction_from(inbound, false, earlier, cores));
  }
  return tunnel;
}

void finish_ipsec_tunnels() { SequenceNumbers::finish_all(); }

}  // namespace p4chain
