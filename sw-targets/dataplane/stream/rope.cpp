#include "stream/rope.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace p4chain::stream {
namespace {

constexpr size_t SMALL_ROOM = 192;
constexpr size_t USUAL_ROOM = 1536;
constexpr size_t OVERHEAD = 96;  // the chunk's head, malloc's, and a slice or two
#ifdef __SANITIZE_ADDRESS__
constexpr size_t MOST_SPARE_BYTES = 0;
#else
constexpr size_t MOST_SPARE_BYTES = 6 << 20;
#endif

constexpr bool is_usual(size_t room) { return room >= USUAL_ROOM && room <= Rope::LARGEST_USUAL; }

// malloc is slow at these sizes, which are multiples of the usual room.
class Spares {
 public:
  ~Spares() {
    for (const std::vector<void*>& blocks : blocks_) {
      for (void* block : blocks) {
        operator delete(block);
      }
    }
  }

  void* take(size_t room) {
    std::vector<void*>& blocks = blocks_[(room / USUAL_ROOM) - 1];
    if (blocks.empty()) {
      return nullptr;
    }
    void* block = blocks.back();
    blocks.pop_back();
    bytes_ -= room;
    return block;
  }

  bool keep(void* block, size_t room) {
    if (bytes_ + room > MOST_SPARE_BYTES) {
      return false;
    }
    blocks_[(room / USUAL_ROOM) - 1].push_back(block);
    bytes_ += room;
    return true;
  }

 private:
  std::array<std::vector<void*>, Rope::LARGEST_USUAL / USUAL_ROOM> blocks_;
  size_t bytes_ = 0;
};

Spares& spares() {
  [[gnu::tls_model("initial-exec")]] thread_local Spares own;
  return own;
}

}  // namespace

struct Rope::Chunk {
  Account* account;
  char* free;
  size_t room;
  size_t users;

  [[nodiscard]] size_t left() const {
    return room - static_cast<size_t>(free - reinterpret_cast<const char*>(this + 1));
  }

  static Chunk* with_room(Account& account, size_t needed) {
    const size_t rounded = (needed + USUAL_ROOM - 1) / USUAL_ROOM * USUAL_ROOM;
    const size_t room = needed <= SMALL_ROOM ? SMALL_ROOM : is_usual(rounded) ? rounded : needed;
    void* block = is_usual(room) ? spares().take(room) : nullptr;
    if (block == nullptr) {
      block = operator new(sizeof(Chunk) + room);
    }
    account.add(static_cast<ptrdiff_t>(room + OVERHEAD));
    char* bytes = static_cast<char*>(block) + sizeof(Chunk);
    return new (block) Chunk{.account = &account, .free = bytes, .room = room, .users = 1};
  }

  void release() {
    if (--users != 0) {
      return;
    }
    account->add(-static_cast<ptrdiff_t>(room + OVERHEAD));
    if (!is_usual(room) || !spares().keep(this, room)) {
      operator delete(this);
    }
  }
};

const Rope::Slice& Rope::search(size_t at) const {
  return *std::ranges::upper_bound(slices_, start_ + at, {}, &Slice::end);
}

void Rope::copy(size_t at, size_t count, char* to) const {
  for (size_t done = 0; done < count;) {
    done += piece(at + done).copy(to + done, count - done);
  }
}

void Rope::append_to(std::string& text) const {
  for (size_t at = 0; at < size();) {
    const std::string_view bytes = piece(at);
    text += bytes;
    at += bytes.size();
  }
}

void Rope::append(Account& account, std::string_view bytes) {
  if (!bytes.empty()) {
    memcpy(extend(account, bytes.size()), bytes.data(), bytes.size());
  }
}

char* Rope::extend(Account& account, size_t count) {
  if (empty() || slices_.back().stop != slices_.back().chunk->free ||
      slices_.back().chunk->left() < count) {
    Chunk* chunk = Chunk::with_room(account, count);
    slices_.push({.chunk = chunk, .stop = chunk->free, .end = end_});
  }
  Slice& last = slices_.back();
  last.stop = last.chunk->free += count;
  last.end = end_ += count;
  return last.chunk->free - count;
}

void Rope::share(const Rope& other, size_t at, size_t count) {
  if (count == 0) {
    return;
  }
  for (const Slice* slice = &other.slice_at(at); count != 0; ++slice) {
    const size_t left = slice->end - other.start_ - at;
    const size_t size = std::min(left, count);
    const char* first = slice->stop - left;
    if (empty() || slices_.back().chunk != slice->chunk || slices_.back().stop != first) {
      ++slice->chunk->users;
      slices_.push({.chunk = slice->chunk, .stop = first, .end = end_});
    }
    slices_.back().stop += size;
    slices_.back().end = end_ += size;
    at += size;
    count -= size;
  }
}

// The slices change hands, so their chunks need not be touched.
void Rope::take_all(Rope& other) {
  for (; !other.slices_.empty(); other.slices_.pop()) {
    Slice slice = other.slices_.front();
    const size_t size = slice.end - std::exchange(other.start_, slice.end);
    slice.end = end_ += size;
    if (slices_.back().chunk == slice.chunk && slices_.back().stop == slice.stop - size) {
      slices_.back() = slice;
      slice.chunk->release();
    } else {
      slices_.push(slice);
    }
  }
}

void Rope::release_dropped() {
  while (!slices_.empty() && slices_.front().end <= start_) {
    slices_.front().chunk->release();
    slices_.pop();
  }
}

}  // namespace p4chain::stream
