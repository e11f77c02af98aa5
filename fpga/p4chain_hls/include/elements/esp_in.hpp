#pragma once

#include "p4chain/associations.hpp"
#include "p4chain/headers.hpp"
#include "p4chain/queue.hpp"
#include "p4chain/splicer.hpp"

namespace elements {

// Opens the ESP packets of its tunnels, and holds each until it has proved genuine. The marks are
// 0 for any other frame, which passes, and 1 for an opened one. Of one that is invalid (2) or a
// replay (3), only the Ethernet header goes on. A packet whose number it has no lease for (4)
// passes.
template <unsigned TUNNELS = 32>
class EspIn : public Element {
 public:
  enum Figure { OPENED, REFUSED, REPLAYS };

  EspIn() {
#pragma HLS array_partition variable = ending_ complete
  }

  void handle(In<Flit> in, In<Headers> headers, Out<Flit> out) {
    if (!verdicts_.empty() && wrapper_.awaits_edit(held_)) {
      wrapper_.start(verdicts_.read());
    }
    wrapper_.step(held_, out);
    decrypt();
    if (framer_.awaits_edit(in) && !headers.empty() && !jobs_.full()) {
      framer_.start(plan(headers.read()));
    }
    framer_.step(in, sealed_);
  }

  void control(Signal& signal) { associations_.control(signal, true); }

 private:
  using Verdict = Edit<MAX_LINK_BYTES>;

  struct Job {
    Verdict verdict;  // if the text is not to be decrypted, or proves false
    uint8_t header[ESP_HEADER_BYTES];
    unsigned slot;
    uint16_t text_size;  // 0 if there is none to decrypt
  };

  unsigned slot_for(const Headers& headers) const {
    const Flow& flow = headers.flow;
    unsigned slot = TUNNELS;
    for (unsigned n = 0; n < TUNNELS; ++n) {
      const Association& given = associations_.given[n];
      const bool is_on_link = given.mark == headers.mark && (given.vlan == 0 || headers.vlan == 0 ||
                                                             given.vlan == (headers.vlan & 0xFFFU));
      const bool is_addressed = given.family == flow.family && given.src == flow.src.address &&
                                given.dst == flow.dst.address;
      slot = is_on_link && is_addressed && given.spi == load<4>(headers.transport_start) ? n : slot;
    }
    const bool is_esp = headers.has_transport() && flow.protocol == ESP && !headers.is_fragment &&
                        !headers.has_extensions && headers.transport + 4 <= headers.end;
    return is_esp ? slot : TUNNELS;
  }

  Edit<1> plan(const Headers& headers) {
    Job job{unchanged<MAX_LINK_BYTES>(framer_.first()), {}, slot_for(headers), 0};
    Edit<1> text = unchanged<1>(framer_.first());
    job.verdict.mark = UNTOUCHED;
    if (job.slot < TUNNELS && associations_.given[job.slot].has_window &&
        !associations_.is_leased(job.slot, load<4>(headers.transport_start + 4))) {
      job.verdict.mark = UNLEASED;
    } else if (job.slot < TUNNELS) {
      const Association& given = associations_.given[job.slot];
      copy<MAX_LINK_BYTES>(job.verdict.head, headers.link);
      job.verdict.head_size = headers.network;
      job.verdict.keep = 0;
      job.verdict.mark = INVALID;
      job.verdict.note = given.name;
      const unsigned size = beyond(headers.end - headers.transport, ESP_HEADER_BYTES);
      if (size >= 2 + icv_bytes(given.suite)) {
        copy<ESP_HEADER_BYTES>(job.header, headers.transport_start);
        job.text_size = size - icv_bytes(given.suite);
        text.skip = headers.transport + ESP_HEADER_BYTES;
        text.keep = size;
      }
    }
    jobs_.write(job);
    return text;
  }

  void decrypt() {
    if (jobs_.empty() || verdicts_.full()) {
      return;
    }
    const Job& job = jobs_.front();
    const Secrets& secrets = associations_.secrets[job.slot % TUNNELS];
    uint8_t icv[MAX_DIGEST_BYTES] = {};
    if (phase_ == Phase::start) {
      if (job.text_size != 0) {
        cipher_.start(secrets, job.header);
      } else {
        give(job.verdict);
      }
      phase_ = Phase::text;
    } else if (phase_ == Phase::end) {
      if (cipher_.finish(secrets, icv)) {
        give(judge(job, icv));
        end_job();
      }
    } else if (!sealed_.empty() && !held_.full()) {
      take(job, secrets, sealed_.read());
    }
  }

  void take(const Job& job, const Secrets& secrets, Flit flit) {
    if (job.text_size != 0) {
      const unsigned size = least(beyond(job.text_size, flit.offset), FLIT_BYTES);
      cipher_.apply(secrets, flit.bytes, size, true);
      for (unsigned n = 0; n < FLIT_BYTES; ++n) {
        const unsigned place = flit.offset + n + 2 - job.text_size;
        if (place < sizeof ending_) {
          ending_[place] = flit.bytes[n];
        }
      }
    }
    held_.write(flit);
    if (flit.is_last() && job.text_size != 0) {
      phase_ = Phase::end;
    } else if (flit.is_last()) {
      end_job();
    }
  }

  Verdict judge(const Job& job, const uint8_t* icv) {
    const Association& given = associations_.given[job.slot];
    ReplayWindow& window = associations_.states[job.slot];
    const auto number = static_cast<uint32_t>(load<4>(job.header + 4));
    bool is_genuine = true;
    for (unsigned n = 0; n < MAX_TAIL_BYTES; ++n) {
      is_genuine = is_genuine && (n >= icv_bytes(given.suite) || icv[n] == ending_[n + 2]);
    }
    Verdict verdict = job.verdict;
    if (given.has_window && !window.admits(number)) {
      verdict.mark = REPLAYED;
    } else if (is_genuine) {
      window.add(number);
      const uint8_t padding = ending_[0];
      const uint8_t next = ending_[1];
      if (padding + 2 <= job.text_size && (next == NEXT_IPV4 || next == NEXT_IPV6)) {
        store<2>(verdict.head + verdict.head_size - 2, next == NEXT_IPV4 ? TYPE_IPV4 : TYPE_IPV6);
        verdict.keep = job.text_size - 2 - padding;
        verdict.mark = TRANSFORMED;
      }
    }
    return verdict;
  }

  void give(const Verdict& verdict) {
    figures[OPENED] += verdict.mark == TRANSFORMED;
    figures[REFUSED] += verdict.mark == INVALID;
    figures[REPLAYS] += verdict.mark == REPLAYED;
    verdicts_.write(verdict);
  }

  void end_job() {
    jobs_.read();
    phase_ = Phase::start;
  }

  enum class Phase : uint8_t { start, text, end };

  Associations<TUNNELS, ReplayWindow> associations_;
  Splicer<1> framer_;
  Queue<Flit, 2> sealed_;
  Queue<Job, 4> jobs_;
  EspCipher cipher_;
  Phase phase_;
  uint8_t ending_[2 + MAX_TAIL_BYTES];  // the size of the padding, the next header, and the ICV
  Queue<Flit, MAX_FLITS> held_;
  Queue<Verdict, 32> verdicts_;
  Splicer<MAX_LINK_BYTES> wrapper_;
};

}  // namespace elements
