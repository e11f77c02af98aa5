// What a session's first packet had beyond its flow, so that later rules can judge it again.
#pragma once

#include <array>

#include "packet/headers.hpp"

namespace p4chain {

class Opening {
 public:
  Opening() = default;

  Opening(const Key& key, bool hairpins)
      : is_hairpin(hairpins),
        own_fields_(key.own_fields),
        vlan_(key.vlan),
        inner_vlan_(key.inner_vlan),
        length_(key.length),
        tcp_flags_(key.tcp_flags),
        icmp_code_(key.icmp_code),
        tos_(key.tos),
        ttl_(key.ttl),
        ip_flags_(key.ip_flags) {
    store<6>(macs_.data(), key.ether_dst);
    store<6>(macs_.data() + 6, key.ether_src);
  }

  // All but `to`.
  [[nodiscard]] Key key_with(const Flow& flow) const {
    Key key{};
    set_flow(key, flow);
    key.ether_dst = load<6>(macs_.data());
    key.ether_src = load<6>(macs_.data() + 6);
    key.ether_type = flow.family == FAMILY_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
    key.own_fields = own_fields_;
    key.vlan = vlan_;
    key.inner_vlan = inner_vlan_;
    key.length = length_;
    key.tcp_flags = tcp_flags_;
    key.icmp_code = icmp_code_;
    key.tos = tos_;
    key.ttl = ttl_;
    key.ip_flags = ip_flags_;
    return key;
  }

  bool is_hairpin = false;  // it was addressed to the box, and went on to another session's mapping
  bool has_other_port = false;  // no function changed its source port, but a clash did

 private:
  std::array<uint8_t, 12> macs_{};
  uint32_t own_fields_ = 0;
  uint16_t vlan_ = 0;
  uint16_t inner_vlan_ = 0;
  uint16_t length_ = 0;
  uint8_t tcp_flags_ = 0;
  uint8_t icmp_code_ = 0;
  uint8_t tos_ = 0;
  uint8_t ttl_ = 0;
  uint8_t ip_flags_ = 0;
};

}  // namespace p4chain
