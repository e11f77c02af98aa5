// The sequence numbers of one direction of a tunnel. With manual keys they must go on across
// restarts (RFC 4303, section 3.3.3), so none is used before the disk has a bound that covers it.
// A thread keeps that bound some seconds of traffic ahead. A replay has no file, and starts at 1.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "functions/ipsec/sequence_file.hpp"
#include "p4chain/orders.hpp"

namespace p4chain {

class SequenceNumbers {
 public:
  struct Marks {
    uint64_t used = 0;
    uint64_t bound = 0;
  };

  // All plans that have the key share one, until a plan `starts_afresh`.
  static std::shared_ptr<SequenceNumbers> of(uint64_t identity, bool is_outbound,
                                             bool starts_afresh = false);
  // Once the cores have stopped. The next start then skips no number, even after a reboot.
  static void finish_all();

  SequenceNumbers(uint64_t identity, bool is_outbound);
  SequenceNumbers(const SequenceNumbers&) = delete;
  SequenceNumbers& operator=(const SequenceNumbers&) = delete;
  ~SequenceNumbers() { finish(); }

  // `known` is the controller's copy, which counts if another machine has had the key since.
  void keep_in(const std::filesystem::path& path, Marks known);
  [[nodiscard]] bool is_kept() const { return is_kept_; }
  // Nothing unless this process has used numbers.
  [[nodiscard]] std::optional<Marks> marks() const;
  [[nodiscard]] std::string fault() const;

  // Outbound: gives 0 if there is none to be had.
  uint64_t next(bool is_live);
  // Inbound: whether it may have been accepted before a restart, or by the elements.
  [[nodiscard]] bool is_spent(uint64_t number) const { return number <= floor_ || is_lent(number); }
  [[nodiscard]] bool is_lent(uint64_t number) const {
    return number > std::max<uint64_t>(floor_, lent_from_) && number <= counts().lent;
  }
  // Inbound, of a genuine packet: gives whether it may be accepted.
  bool claim(uint64_t number, bool is_live);
  // Inbound, when a packet was refused as old. If none gets through any more, it gives the number
  // that the peer must pass, a few times a second.
  std::optional<uint64_t> number_to_pass(uint64_t now);
  // Numbers up to this one have been used, here or elsewhere.
  void advance_to(uint64_t number);

  // Hands the elements all that the bound covers.
  elements::Lease lend();
  // The elements have let a number of their lease go by, so they have lost it.
  void end_lease();

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] SequenceCounts& counts() const { return *counts_.load(); }
  [[nodiscard]] uint64_t highest() const {
    return std::max<uint64_t>(counts().used, counts().lent);
  }
  bool is_covered(uint64_t number);
  void keep(const std::stop_token& stop);
  void open(std::unique_lock<std::mutex>& lock);
  void renew(std::unique_lock<std::mutex>& lock);
  void catch_up();
  void finish();

  const uint64_t identity_;
  const bool is_outbound_;
  const uint64_t least_reserve_;
  SequenceCounts unkept_;
  std::atomic<SequenceCounts*> counts_ = &unkept_;
  std::atomic<bool> is_kept_ = false;
  std::atomic<uint64_t> bound_ = 0;  // never above the file's
  std::atomic<uint64_t> renew_at_ = 0;
  std::atomic<uint64_t> floor_ = 0;
  std::atomic<uint64_t> lent_from_ = 0;

  mutable std::mutex mutex_;  // for the rest; never held while the disk works
  std::condition_variable_any changed_;
  std::filesystem::path path_;
  std::unique_ptr<SequenceFile> file_;
  std::string fault_;
  Marks known_;
  uint64_t start_ = 0;
  uint64_t reserve_;
  Clock::time_point renewed_;
  std::optional<Clock::time_point> urged_;  // when the bound was found to be due, if it still is
  uint64_t used_at_refusal_ = 0;
  uint64_t refused_at_ = 0;
  std::jthread keeper_;
};

}  // namespace p4chain
