#pragma once

#include "p4chain/cuckoo.hpp"
#include "p4chain/headers.hpp"

namespace elements {

// Hides the sources of packets with mark 0 behind one address, and lets those with another mark in
// by the mappings that that makes. Mapping and filtering are endpoint-independent (RFC 4787).
// It takes TCP, UDP and ICMP echoes, and drops everything else.
template <unsigned ENTRIES = 16384>
class Nat : public Element {
 public:
  enum Figure { MAPPINGS, FULL, UNMAPPED, UNTRANSLATABLE };
  enum Command { SET_TIMEOUT, SET_IPV4, SET_IPV6 };

  Nat() {
#pragma HLS array_partition variable = addresses_ complete
  }

  void handle(Time now, In<Headers> in, Out<Headers> out) {
    figures[MAPPINGS] = table_.size();
    if (in.empty() || !table_.is_ready(now) || out.full()) {
      table_.tend(now);
      return;
    }
    Headers headers = in.read();
    if (!headers.is_dropped) {
      const Figure fault = !is_translatable(headers) ? UNTRANSLATABLE
                           : headers.mark == 0       ? translate_source(headers.flow, now)
                                                     : translate_destination(headers.flow, now);
      headers.is_dropped = fault != MAPPINGS;
      figures[fault] += headers.is_dropped;
    }
    out.write(headers);
  }

  void control(Signal& signal) {
    if (signal.command == SET_TIMEOUT) {
      signal.get(timeout_);
    } else if (signal.require(signal.command <= SET_IPV6)) {
      signal.get(addresses_[signal.command == SET_IPV6]);
    }
  }

  bool is_busy() const { return table_.is_busy(); }

 private:
  // A mapping's port is its number plus this.
  static constexpr unsigned BELOW_FIRST_PORT = 1023;
  static_assert(ENTRIES <= 32768, "one address has ports for up to 32768 entries");

  struct Mapping {
    Endpoint inside;
    uint8_t family;
    uint8_t protocol;
  };

  const Address& address_for(const Flow& flow) const {
    return addresses_[flow.family == FAMILY_IPV6];
  }

  bool is_translatable(const Headers& headers) const {
    const Flow& flow = headers.flow;
    const bool is_ipv4 = flow.family == FAMILY_IPV4;
    const uint8_t echo = headers.mark == 0 ? (is_ipv4 ? 8 : 128) : (is_ipv4 ? 0 : 129);
    return headers.has_transport() && !headers.is_fragment && !(address_for(flow) == Address{}) &&
           (flow.has_ports() || (flow.is_icmp() && headers.transport_start[0] == echo));
  }

  Figure translate_source(Flow& flow, Time now) {
    const Flow name{flow.src, {}, flow.family, flow.protocol};
    const uint32_t number = table_.claim(words_of(name), now, now + timeout_).number;
    mappings_[number] = {flow.src, flow.family, flow.protocol};
    flow.src = {address_for(flow), static_cast<uint16_t>(BELOW_FIRST_PORT + number)};
    return number == 0 ? FULL : MAPPINGS;
  }

  Figure translate_destination(Flow& flow, Time now) const {
    const unsigned offered = beyond(flow.dst.port, BELOW_FIRST_PORT);
    const unsigned number = offered <= ENTRIES ? offered : 0;
    const Mapping& mapping = mappings_[number];
    const bool is_mapped = flow.dst.address == address_for(flow) && table_.is_live(number, now) &&
                           mapping.family == flow.family && mapping.protocol == flow.protocol;
    flow.dst = mapping.inside;
    return is_mapped ? MAPPINGS : UNMAPPED;
  }

  Cuckoo<FLOW_WORDS, ENTRIES> table_;
  Mapping mappings_[ENTRIES + 1];
  Address addresses_[2];
  Time timeout_;
};

}  // namespace elements
