#include "worker/tunnel_plan.hpp"

#include <stdexcept>

#include "worker/json_values.hpp"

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

Tunnel::Direction direction_from(const Json& json, bool is_outbound, const Topology* earlier,
                                 unsigned cores) {
  const uint64_t identity = json.at("identity");
  auto numbers = SequenceNumbers::of(identity, is_outbound, earlier == nullptr);
  for (const Tunnel& tunnel : earlier != nullptr ? earlier->tunnels : std::span<const Tunnel>()) {
    for (const Tunnel::Direction& direction : is_outbound ? std::span(&tunnel.out, 1) : tunnel.in) {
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

void add_tunnels(const Json& tunnels, Topology& topology, const Topology* earlier, unsigned cores) {
  for (const Json& json : tunnels) {
    Tunnel tunnel{.port = json.at("port"),
                  .family = json.at("family"),
                  .local = address_from(json.at("local")),
                  .peer = address_from(json.at("peer")),
                  .selectors = {},
                  .out = direction_from(json.at("out"), true, earlier, cores),
                  .in = {},
                  .has_window = json.at("has_window"),
                  .on_fpga = json.at("on_fpga")};
    for (const Json& own : json.at("selectors")) {
      tunnel.selectors.push_back({.family = own.at(0),
                                  .near = {address_from(own.at(1)), address_from(own.at(2))},
                                  .far = {address_from(own.at(3)), address_from(own.at(4))}});
    }
    for (const Json& inbound : json.at("in")) {
      tunnel.in.push_back(direction_from(inbound, false, earlier, cores));
    }
    topology.ports.at(tunnel.port).has_tunnel = true;
    topology.tunnels.push_back(std::move(tunnel));
  }
}

void note_lease_report(const Topology& topology, const elements::Report& report) {
  const auto note = [&](const Tunnel::Direction& direction) {
    if (direction.association->identity == report.cookie) {
      direction.association->numbers->advance_to(report.bytes[0]);
    }
  };
  for (const Tunnel& tunnel : topology.tunnels) {
    note(tunnel.out);
    std::ranges::for_each(tunnel.in, note);
  }
}

}  // namespace p4chain
