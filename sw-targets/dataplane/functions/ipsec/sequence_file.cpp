#include "functions/ipsec/sequence_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cstdlib>
#include <iomanip>
#include <sstream>
#include <stdexcept>

#include "base/random.hpp"

namespace p4chain {
namespace {

constexpr unsigned SEQUENCE_FILE_VERSION = 1;

int open_with_folder(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.parent_path();
  std::filesystem::create_directories(folder);
  const int file = checked(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), path);
  for (const std::filesystem::path& each : {folder, folder.parent_path()}) {
    fsync(Descriptor(open(each.c_str(), O_RDONLY | O_CLOEXEC)).get());
  }
  return file;
}

}  // namespace

SequenceFile::SequenceFile(const std::filesystem::path& path)
    : path_(path), file_(open_with_folder(path)) {
  checked(flock(file_.get(), LOCK_EX | LOCK_NB), "another process has " + path_);
  std::array<char, 64> text{};
  const int size = checked(static_cast<int>(read(file_.get(), text.data(), text.size())), path_);
  std::istringstream line(std::string(text.data(), size));
  unsigned version = 0;
  uint64_t bound = 0;
  if (size != 0 && (!(line >> version >> bound >> token_) || version != SEQUENCE_FILE_VERSION)) {
    throw std::runtime_error(path_ + " is damaged, or a later p4chain wrote it");
  }
  if (size != 0 && map(0)) {
    return;
  }
  // The memory is made last, so that a file that cannot be written leaves none behind, and has its
  // counts before its size, so that none is ever found without them.
  token_ = random_number();
  write(own_.used = bound);
  map(O_CREAT | O_EXCL);
}

SequenceFile::~SequenceFile() {
  if (counts_ != &own_) {
    munmap(counts_, sizeof *counts_);
  }
}

std::string SequenceFile::memory_name() const { return "/p4chain-esp-" + std::to_string(token_); }

bool SequenceFile::map(int flags) {
  const Descriptor memory(shm_open(memory_name().c_str(), O_RDWR | flags, 0600));
  struct stat status{};
  if (((flags & O_CREAT) != 0 && ::write(memory.get(), &own_, sizeof own_) < 0) ||
      fstat(memory.get(), &status) != 0 || status.st_uid != geteuid() ||
      status.st_size != sizeof own_) {
    return false;
  }
  void* place = mmap(nullptr, sizeof own_, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  counts_ = place != MAP_FAILED ? static_cast<SequenceCounts*>(place) : counts_;
  return place != MAP_FAILED;
}

// One short line of a fixed length, which a disk writes whole or not at all.
void SequenceFile::write(uint64_t bound) const {
  std::ostringstream line;
  line << SEQUENCE_FILE_VERSION << std::setw(21) << bound << std::setw(21) << token_ << '\n';
  const std::string text = line.str();
  checked(static_cast<int>(pwrite(file_.get(), text.data(), text.size(), 0)), path_);
  checked(fdatasync(file_.get()), path_);
}

void SequenceFile::finish(uint64_t bound) const {
  write(bound);
  shm_unlink(memory_name().c_str());
}

// NOLINTBEGIN(concurrency-mt-unsafe): nothing changes the environment
std::filesystem::path own_state_folder() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  if (const std::string given = variable("STATE_DIRECTORY"); !given.empty()) {
    return given.substr(0, given.find(':'));
  }
  const std::string home = variable("XDG_STATE_HOME");
  return (home.empty() ? variable("HOME") + "/.local/state" : home) + "/p4chain";
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace p4chain
