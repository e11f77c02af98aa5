// VXLAN (RFC 7348) and NVGRE (RFC 7637), over IPv4 or IPv6.
#pragma once

#include "p4chain/hash.hpp"
#include "p4chain/headers.hpp"
#include "p4chain/splicer.hpp"

namespace elements {

constexpr uint16_t VXLAN_PORT = 4789;
constexpr uint8_t VXLAN_HAS_NETWORK = 0x08;
constexpr uint32_t NVGRE_START = 0x20006558;

struct Overlay {
  Flow outer;  // as packets leave; UDP stands for VXLAN, and GRE for NVGRE
  uint8_t macs[12];
  uint32_t network;

  unsigned header_bytes() const { return outer.protocol == UDP ? 16 : 8; }

  template <typename Io>
  void fields(Io& io) {
    io(outer, macs, network);
  }
};

// Wraps each frame for the peer. Its flow picks the UDP source port or the flow id.
class OverlayOut : public Element {
 public:
  enum Figure { TOO_LONG };
  enum Command { CONFIGURE };

  OverlayOut() {
#pragma HLS aggregate variable = overlay_
  }

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out) {
    if (splicer_.awaits_edit(in) && !headers.empty()) {
      splicer_.start(wrap(headers.read()));
    }
    splicer_.step(in, out);
  }

  void control(Signal& signal) {
    if (signal.require(signal.command == CONFIGURE)) {
      signal.get(overlay_);
    }
  }

 private:
  static constexpr unsigned HEAD_BYTES = ETHERNET_BYTES + 40 + 16;

  Edit<HEAD_BYTES> wrap(const Headers& headers) {
    if (headers.length + HEAD_BYTES > MAX_LENGTH) {
      ++figures[TOO_LONG];
      return {};
    }
    Edit<HEAD_BYTES> edit = unchanged<HEAD_BYTES>(splicer_.first());
    const Flow& outer = overlay_.outer;
    const unsigned size = overlay_.header_bytes() + headers.length;
    const uint32_t entropy = session_hash(headers.flow);
    copy<12>(edit.head, overlay_.macs);
    store<2>(edit.head + 12, outer.family == FAMILY_IPV6 ? TYPE_IPV6 : TYPE_IPV4);
    const unsigned start = ETHERNET_BYTES + write_ip_header(edit.head + ETHERNET_BYTES, outer, size,
                                                            0, 0, DONT_FRAGMENT);
    uint8_t* header = edit.head + start;
    if (outer.protocol == UDP) {
      store<2>(header, entropy | 0xC000U);
      store<2>(header + 2, VXLAN_PORT);
      store<2>(header + 4, size);
      header[8] = VXLAN_HAS_NETWORK;
      store<3>(header + 12, overlay_.network);
    } else {
      store<4>(header, NVGRE_START);
      store<4>(header + 4, overlay_.network << 8U | (entropy & 0xFFU));
    }
    edit.head_size = start + overlay_.header_bytes();
    return edit;
  }

  Overlay overlay_;
  Splicer<HEAD_BYTES> splicer_;
};

// Unwraps the peer's frames of its network, with mark 1. Others pass with mark 0.
class OverlayIn : public Element {
 public:
  enum Figure { UNWRAPPED };
  enum Command { CONFIGURE };

  OverlayIn() {
#pragma HLS aggregate variable = overlay_
  }

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out) {
    if (splicer_.awaits_edit(in) && !headers.empty()) {
      const Headers own = headers.read();
      Edit<1> edit = unchanged<1>(splicer_.first());
      edit.mark = is_wrapped(own) ? 1 : 0;
      if (edit.mark != 0) {
        edit.skip = own.transport + overlay_.header_bytes();
        edit.keep = own.end - edit.skip;
        ++figures[UNWRAPPED];
      }
      splicer_.start(edit);
    }
    splicer_.step(in, out);
  }

  void control(Signal& signal) {
    if (signal.require(signal.command == CONFIGURE)) {
      signal.get(overlay_);
    }
  }

 private:
  bool is_wrapped(const Headers& headers) const {
    const Flow& flow = headers.flow;
    const Flow& outer = overlay_.outer;
    const uint8_t* header = headers.transport_start;
    const bool is_vxlan = flow.dst.port == VXLAN_PORT && (header[8] & VXLAN_HAS_NETWORK) != 0 &&
                          load<3>(header + 12) == overlay_.network;
    const bool is_nvgre = load<4>(header) == NVGRE_START && load<3>(header + 4) == overlay_.network;
    return headers.has_transport() && !headers.is_fragment && !headers.has_extensions &&
           flow.family == outer.family && flow.protocol == outer.protocol &&
           flow.src.address == outer.dst.address && flow.dst.address == outer.src.address &&
           (flow.protocol == UDP ? is_vxlan : is_nvgre) &&
           headers.transport + overlay_.header_bytes() + ETHERNET_BYTES <= headers.end;
  }

  Overlay overlay_;
  Splicer<1> splicer_;
};

}  // namespace elements
