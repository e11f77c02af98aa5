#pragma once

#include "p4chain/associations.hpp"
#include "p4chain/headers.hpp"
#include "p4chain/queue.hpp"
#include "p4chain/splicer.hpp"

namespace elements {

// Puts each IP packet into the ESP tunnel (RFC 4303) that its mark names; one with mark 0 passes.
// The marks are then 0 for passed and 1 for sealed. Of a packet that cannot be sealed, only the MAC
// addresses go on, with mark 2.
template <unsigned TUNNELS = 32>
class EspOut : public Element {
 public:
  enum Figure { SEALED, REFUSED };

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out) {
    if (wrapper_.awaits_edit(sealed_)) {
      wrapper_.start(wrappings_.read());
    }
    if (wrapper_.awaits_tail() && !icvs_.empty()) {
      wrapper_.give_tail(icvs_.read().bytes);
    }
    wrapper_.step(sealed_, out);
    encrypt();
    if (framer_.awaits_edit(in) && !headers.empty() && !jobs_.full() && !wrappings_.full()) {
      framer_.start(plan(headers.read()));
    }
    framer_.step(in, plain_);
  }

  void control(Signal& signal) { associations_.control(signal, false); }

 private:
  static constexpr unsigned HEAD_BYTES = MAX_LINK_BYTES + 40 + ESP_HEADER_BYTES;

  struct Job {
    uint8_t header[ESP_HEADER_BYTES];
    unsigned slot;  // TUNNELS to leave the frame as it is
  };

  struct Icv {
    uint8_t bytes[MAX_DIGEST_BYTES];
  };

  unsigned slot_for(const Headers& headers) const {
    unsigned slot = TUNNELS;
    for (unsigned n = 0; n < TUNNELS; ++n) {
      const Association& given = associations_.given[n];
      slot = given.suite != NO_SUITE && given.name == headers.mark ? n : slot;
    }
    const bool fits = headers.end + 40 + ESP_HEADER_BYTES + 5 + MAX_TAIL_BYTES <= MAX_LENGTH;
    // A peer that checks sequence numbers would refuse those that have wrapped around.
    return slot < TUNNELS && headers.is_ip() && fits &&
                   associations_.is_leased(slot, associations_.states[slot] + 1) &&
                   (associations_.states[slot] < 0xFFFFFFFFU ||
                    !associations_.given[slot].has_window)
               ? slot
               : TUNNELS;
  }

  Edit<1> plan(const Headers& headers) {
    Job job{{}, headers.mark == 0 ? TUNNELS : slot_for(headers)};
    Edit<1> text = unchanged<1>(framer_.first());
    Edit<HEAD_BYTES> wrapping{};
    if (job.slot < TUNNELS) {
      text.skip = headers.network;
      text.keep = headers.end - headers.network;
      const uint8_t padding = (2 - text.keep) & 3U;
      store<3>(text.tail, 0x010203);
      text.tail[padding] = padding;
      text.tail[padding + 1] = headers.flow.family == FAMILY_IPV4 ? NEXT_IPV4 : NEXT_IPV6;
      text.tail_size = padding + 2;
      wrapping = wrapping_for(headers, text.length(), job);
      ++figures[SEALED];
    } else if (headers.mark != 0) {
      text.keep = least(text.keep, 12);
      wrapping.mark = INVALID;
      ++figures[REFUSED];
    }
    wrapping.keep = text.length();
    jobs_.write(job);
    wrappings_.write(wrapping);
    return text;
  }

  Edit<HEAD_BYTES> wrapping_for(const Headers& headers, unsigned text_size, Job& job) {
    const Association& given = associations_.given[job.slot];
    const uint64_t number = ++associations_.states[job.slot];
    store<4>(job.header, given.spi);
    store<4>(job.header + 4, number);
    store<8>(job.header + 8, given.first_iv + number);
    Edit<HEAD_BYTES> edit{};
    edit.tail_size = icv_bytes(given.suite);
    edit.awaits_tail = true;
    edit.mark = TRANSFORMED;
    copy<MAX_LINK_BYTES>(edit.head, headers.link);
    store<2>(edit.head + headers.network - 2, given.family == FAMILY_IPV4 ? TYPE_IPV4 : TYPE_IPV6);
    const Flow outer{{given.src, 0}, {given.dst, 0}, given.family, ESP};
    const unsigned start =
        headers.network + write_ip_header(edit.head + headers.network, outer,
                                          ESP_HEADER_BYTES + text_size + edit.tail_size,
                                          headers.tos & 0xFCU, static_cast<uint16_t>(number),
                                          headers.ip_flags & DONT_FRAGMENT);
    copy<ESP_HEADER_BYTES>(edit.head + start, job.header);
    edit.head_size = start + ESP_HEADER_BYTES;
    return edit;
  }

  void encrypt() {
    if (jobs_.empty()) {
      return;
    }
    const Job& job = jobs_.front();
    const bool is_sealed = job.slot < TUNNELS;
    const Secrets& secrets = associations_.secrets[is_sealed ? job.slot : 0];
    Icv icv{};
    if (is_sealed && phase_ == Phase::start) {
      cipher_.start(secrets, job.header);
      phase_ = Phase::text;
    } else if (phase_ == Phase::end) {
      if (!icvs_.full() && cipher_.finish(secrets, icv.bytes)) {
        icvs_.write(icv);
        jobs_.read();
        phase_ = Phase::start;
      }
    } else if (!plain_.empty() && !sealed_.full()) {
      Flit flit = plain_.read();
      if (is_sealed) {
        cipher_.apply(secrets, flit.bytes, flit.size(), false);
        phase_ = flit.is_last() ? Phase::end : Phase::text;
      } else if (flit.is_last()) {
        jobs_.read();
      }
      sealed_.write(flit);
    }
  }

  enum class Phase : uint8_t { start, text, end };

  Associations<TUNNELS, uint64_t> associations_;  // each with how many packets it has sealed
  Splicer<1> framer_;
  Queue<Flit, 2> plain_;
  Queue<Job, 4> jobs_;
  EspCipher cipher_;
  Phase phase_;
  Queue<Flit, 8> sealed_;
  Queue<Icv, 4> icvs_;
  Queue<Edit<HEAD_BYTES>, 4> wrappings_;
  Splicer<HEAD_BYTES> wrapper_;
};

}  // namespace elements
