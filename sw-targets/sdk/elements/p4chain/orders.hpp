// What the workers and the elements of chain.graph tell each other. The workers include it too.
#pragma once

#include "p4chain/flow.hpp"
#include "p4chain/signal.hpp"
#include "p4chain/tcp_sender.hpp"

namespace elements {

// The first four elements of chain.graph.
constexpr uint16_t FLOW_CACHE = 0;
constexpr uint16_t OPENER = 1;
constexpr uint16_t SEALER = 2;
constexpr uint16_t MATCHER = 3;

constexpr unsigned METERS_PER_FLOW = 2;
// An entry lasts so long from its INSTALL or RENEW, in case an order to withdraw it is lost.
constexpr unsigned FLOW_SECONDS = 10;

enum CacheCommand : uint8_t {
  FLUSH,
  STAGE_NAME,
  STAGE_METER,
  INSTALL,
  WITHDRAW,
  DEBIT,
  TRACK,
  INVALIDATE,
  END_BARRIER,
  RENEW
};
enum EspCommand : uint8_t { STAGE_KEYS, ASSOCIATE, LEASE };
enum Suite : uint8_t { NO_SUITE, AES_GCM, AES_CTR_SHA1, AES_CTR_SHA256 };
// The marks that EspIn and EspOut give.
enum EspOutcome : uint8_t { UNTOUCHED, TRANSFORMED, INVALID, REPLAYED, UNLEASED };

struct Allowance {
  uint64_t tokens;
  uint64_t period;  // nanoseconds
  uint64_t burst;

  template <typename Io>
  void fields(Io& io) {
    io(tokens, period, burst);
  }
};

// The packets that one entry of the flow cache takes. What `parts` leaves out is 0.
struct FlowName {
  enum Part : uint8_t { SOURCE = 1, DESTINATION = 2, TRANSPORT = 4, MAC = 8, PROTECTED = 16 };
  static constexpr uint8_t ALL_PARTS = 2 * PROTECTED - 1;
  // A session's later packets do not depend on their class.
  static constexpr uint32_t ANY_CLASS = 0xFFFFFFFF;

  Flow flow;
  uint64_t ether_dst;
  uint32_t class_id;  // of a protected packet, the name of its association
  uint16_t vlan;
  uint16_t inner_vlan;
  uint8_t port;
  uint8_t generation;
  uint8_t parts;

  void keep_only_its_parts() {
    flow.src.address = (parts & SOURCE) != 0 ? flow.src.address : Address{};
    flow.dst.address = (parts & DESTINATION) != 0 ? flow.dst.address : Address{};
    if ((parts & TRANSPORT) == 0) {
      flow.src.port = flow.dst.port = flow.protocol = 0;
    }
    ether_dst = (parts & MAC) != 0 ? ether_dst : 0;
  }

  template <typename Io>
  void fields(Io& io) {
    io(flow, ether_dst, class_id, vlan, inner_vlan, port, generation, parts);
  }
};

// One bucket of a limit.
struct Meter {
  uint64_t id;
  Allowance allowance;
  uint64_t debt[2];  // the high half first
  uint16_t function;
  bool counts_bytes;
  bool is_shared;  // by several sessions

  template <typename Io>
  void fields(Io& io) {
    io(id, allowance, debt, function, counts_bytes, is_shared);
  }
};

struct Action {
  // Reports go to this core, and name the entry by the cookie.
  uint64_t cookie;
  uint64_t core_mac;
  uint16_t bucket;
  Endpoint src;  // as a session's packets leave
  Endpoint dst;
  uint8_t macs[12];  // on a routed port
  uint16_t mtu;
  uint16_t tunnel;  // the name of its association, or 0
  uint8_t egress;
  uint8_t meters;
  bool is_routed;
  bool is_session;

  template <typename Io>
  void fields(Io& io) {
    io(cookie, core_mac, bucket, src, dst, macs, mtu, tunnel, egress, meters, is_routed,
       is_session);
  }
};

// One direction of a TCP session. A TRACK of index 0 gives the first, and one of index 1 the other.
struct TrackedFlow {
  Flow flow;
  uint8_t port;
  bool is_new;  // what the elements know of this flow is of an earlier connection
  TcpSender sender;

  template <typename Io>
  void fields(Io& io) {
    io(flow, port, is_new, sender);
  }
};

// What an entry has done since its last report. For a lease, the cookie is the association's
// identity, and the first of `bytes` is its highest used number.
struct Report {
  uint64_t cookie;
  // Those that each meter dropped, and last those that passed.
  uint32_t packets[METERS_PER_FLOW + 1];
  uint64_t bytes[METERS_PER_FLOW + 1];
  uint64_t debts[METERS_PER_FLOW][2];
  TcpSender sender;     // of a TCP session
  uint32_t overflowed;  // the packets that it dropped so that its core could catch up

  template <typename Io>
  void fields(Io& io) {
    io(cookie, packets, bytes, debts, sender, overflowed);
  }
};

constexpr unsigned REPORT_BYTES =
    8 + 12 * (METERS_PER_FLOW + 1) + 16 * METERS_PER_FLOW + TCP_SENDER_BYTES + 4;

// The packets that the elements leave to the cores are numbered from 1.
using Serial = uint64_t;

// It follows packets to their bucket's owner, which sends it back in an END_BARRIER. Its tag is a
// report's with this as the service path.
constexpr uint32_t BARRIER_SERVICE_PATH = 0xFFFE0000;

struct Barrier {
  uint64_t core_mac;
  Serial serial;    // of the latest packet before it
  Serial previous;  // that of the barrier before it on its path
  uint16_t path;

  template <typename Io>
  void fields(Io& io) {
    io(core_mac, serial, previous, path);
  }
};

constexpr unsigned BARRIER_BYTES = 26;

struct EspKeys {
  uint8_t cipher_size;
  uint8_t cipher[32];
  uint8_t salt[4];
  uint8_t integrity[32];  // filled up with zeros

  template <typename Io>
  void fields(Io& io) {
    io(cipher_size, cipher, salt, integrity);
  }
};

// One direction of a tunnel. Loading it again with the same identity changes no sequence number.
struct Association {
  uint64_t identity;
  uint64_t first_iv;
  Address src;
  Address dst;
  uint32_t spi;
  uint16_t name;  // the mark that picks it on the way out; the note that it gives on the way in
  uint16_t mark;  // that incoming frames must have
  uint16_t vlan;  // that they must have if they have any, unless it is 0
  uint8_t family;
  uint8_t suite;
  bool has_window;
  bool needs_lease;  // without one, it has no sequence numbers

  template <typename Io>
  void fields(Io& io) {
    io(identity, first_iv, src, dst, spi, name, mark, vlan, family, suite, has_window, needs_lease);
  }
};

// The sequence numbers above `from` and up to `to`, which the host will not use or accept again
// even if both lose power. One that starts where the last ended extends that. The element answers
// with the same, and its own `used`.
struct Lease {
  uint64_t identity;
  uint64_t from;
  uint64_t to;
  uint64_t used;
  uint64_t core_mac;  // for the answer

  template <typename Io>
  void fields(Io& io) {
    io(identity, from, to, used, core_mac);
  }
};

constexpr unsigned ESP_HEADER_BYTES = 16;  // with the IV

constexpr unsigned icv_bytes(uint8_t suite) { return suite == AES_CTR_SHA1 ? 12 : 16; }

// RFC 4303, section 3.4.3.
struct ReplayWindow {
  uint64_t seen;
  uint32_t newest;

  bool admits(uint32_t number) const {
    const uint32_t age = newest - number;
    return number != 0 && (number > newest || (age < 64 && (seen >> age & 1U) == 0));
  }

  void add(uint32_t number) {
    if (number > newest) {
      seen = number - newest < 64 ? seen << (number - newest) : 0;
      newest = number;
    }
    seen |= newest - number < 64 ? uint64_t{1} << (newest - number) : 0;
  }
};

// In a tag's service path, this comes before the Matcher's note.
constexpr uint32_t PREFILTERED = 0xFFFF;
enum MatcherCommand : uint8_t { MATCHER_ROW, MATCHER_BEGIN, MATCHER_COMMIT };

}  // namespace elements
