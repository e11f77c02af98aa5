// Reads a plan's tunnels.
#include <stdexcept>

#include "functions/ipsec/esp_tunnel.hpp"
#include "packet/json_values.hpp"

namespace p4chain {
namespace {

size_t read_key(const Json& json, std::span<uint8_t> into) {
  const auto bytes = json.get<std::vector<uint8_t>>();
  if (bytes.size() > into.size()) {
    throw std::invalid_argument("a tunnel's key is too long");
  }
  std::copy_n(bytes.data(), bytes.size(), into.begin());
  return bytes.size();
}

EspTunnel::Direction direction_from(const Json& json, bool is_outbound, const Tunnels* earlier,
                                    unsigned cores) {
  const uint64_t identity = json.at("identity");
  auto numbers = SequenceNumbers::of(identity, is_outbound, earlier == nullptr);
  for (const auto& each : earlier != nullptr ? *earlier : Tunnels()) {
    const auto& tunnel = dynamic_cast<const EspTunnel&>(*each);
    for (const EspTunnel::Direction& direction :
         is_outbound ? std::span(&tunnel.out, 1) : tunnel.in) {
      if (direction.association->numbers == numbers) {
        return {.association = direction.association, .name = json.at("name")};
      }
    }
  }
  elements::EspKeys keys{};
  keys.cipher_size = static_cast<uint8_t>(read_key(json.at("cipher_key"), keys.cipher));
  read_key(json.at("salt"), keys.salt);
  read_key(json.at("integrity_key"), keys.integrity);
  return {.association = std::make_shared<Association>(keys, identity, json.at("spi"),
                                                       json.at("suite"), std::move(numbers), cores),
          .name = json.at("name")};
}

}  // namespace

// Associations that `earlier` has too go on with their sequence numbers and replay windows.
std::shared_ptr<const Tunnel> make_ipsec_tunnel(const Json& json, const Tunnels* earlier,
                                                unsigned cores) {
  auto tunnel = std::make_shared<EspTunnel>(Tunnel::Path{.port = json.at("port"),
                                                         .family = json.at("family"),
                                                         .protocol = elements::ESP,
                                                         .local = address_from(json.at("local")),
                                                         .peer = address_from(json.at("peer")),
                                                         .outbound_name = json.at("out").at("name"),
                                                         .on_fpga = json.at("on_fpga")});
  tunnel->has_window = json.at("has_window");
  for (const Json& own : json.at("selectors")) {
    tunnel->selectors.push_back({.family = own.at(0),
                                 .near = {address_from(own.at(1)), address_from(own.at(2))},
                                 .far = {address_from(own.at(3)), address_from(own.at(4))}});
  }
  tunnel->out = direction_from(json.at("out"), true, earlier, cores);
  for (const Json& inbound : json.at("in")) {
    tunnel->in.push_back(direction_from(inbound, false, earlier, cores));
  }
  return tunnel;
}

void finish_ipsec_tunnels() { SequenceNumbers::finish_all(); }

}  // namespace p4chain
