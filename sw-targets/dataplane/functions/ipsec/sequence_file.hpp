// Where a key's sequence numbers outlast this process. The exact counts are in shared memory, which
// a crash leaves alone. The file names that memory, and holds a bound for when the power has
// failed.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>

#include "io/descriptor.hpp"

namespace p4chain {

struct SequenceCounts {
  std::atomic<uint64_t> used = 0;  // the highest number that was sent, or came in a genuine packet
  std::atomic<uint64_t> lent = 0;  // the highest that the FPGA's elements may have used
};

// One process at a time has it. Its calls wait for the disk, and throw if that fails.
class SequenceFile {
 public:
  explicit SequenceFile(const std::filesystem::path& path);
  SequenceFile(const SequenceFile&) = delete;
  SequenceFile& operator=(const SequenceFile&) = delete;
  ~SequenceFile();

  [[nodiscard]] SequenceCounts& counts() const { return *counts_; }
  // In place, so that a full disk does not stop it.
  void write(uint64_t bound) const;
  // For a bound that is exact, so that the shared memory is of no more use.
  void finish(uint64_t bound) const;

 private:
  [[nodiscard]] std::string memory_name() const;
  bool map(int flags);

  std::string path_;
  Descriptor file_;
  uint64_t token_ = 0;
  SequenceCounts own_;  // on a machine with no shared memory
  SequenceCounts* counts_ = &own_;
};

// The folder of a worker that has no controller on its machine.
std::filesystem::path own_state_folder();

}  // namespace p4chain
