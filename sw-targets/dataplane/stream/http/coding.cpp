#include "stream/http/coding.hpp"

#include <array>

namespace p4chain::stream {
namespace {

constexpr int GZIP_WRAPPER = 16;
constexpr int DEFLATE_WINDOW_BITS = 14;
constexpr int DEFLATE_MEMORY_LEVEL = 6;
constexpr size_t INFLATE_BYTES = 40 << 10;
constexpr size_t DEFLATE_BYTES = 104 << 10;

using Piece = std::array<char, 16 << 10>;

void give_input(z_stream& state, std::string_view bytes) {
  state.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  state.avail_in = static_cast<uInt>(bytes.size());
}

void give_room(z_stream& state, Piece& piece) {
  state.next_out = reinterpret_cast<Bytef*>(piece.data());
  state.avail_out = static_cast<uInt>(piece.size());
}

}  // namespace

Coding coding_of(const Head& head) {
  std::vector<std::string> names = tokens_of(head.get("Content-Encoding").value_or(""));
  std::erase(names, "identity");
  std::erase(names, "none");
  if (names.size() > 1 || lowered(head.get("Transfer-Encoding").value_or("chunked")) != "chunked") {
    return Coding::other;
  }
  if (names.empty()) {
    return Coding::identity;
  }
  if (names[0] == "deflate") {
    return Coding::deflate;
  }
  return names[0] == "gzip" || names[0] == "x-gzip" ? Coding::gzip : Coding::other;
}

Inflater::Inflater(Account& account, Coding coding)
    : charge_(account, INFLATE_BYTES), coding_(coding) {
  if (inflateInit2(&state_, MAX_WBITS + (coding == Coding::gzip ? GZIP_WRAPPER : 0)) != Z_OK) {
    throw std::bad_alloc();
  }
}

Inflater::~Inflater() { inflateEnd(&state_); }

bool Inflater::feed(std::string_view bytes, const PieceSink& sink) {
  if (bytes.empty()) {
    return true;
  }
  // Some servers leave out zlib's wrapper, which starts with the method 8.
  if (!std::exchange(has_begun_, true) && coding_ == Coding::deflate &&
      (bytes[0] & 15) != Z_DEFLATED) {
    inflateReset2(&state_, -MAX_WBITS);
  }
  give_input(state_, bytes);
  Piece piece;
  do {
    if (is_whole_) {
      // Another gzip member may follow. Clients ignore anything else.
      is_padded_ |= state_.avail_in != 0 && (coding_ != Coding::gzip || state_.next_in[0] != 0x1F);
      if (is_padded_ || state_.avail_in == 0) {
        return true;
      }
      inflateReset(&state_);
    }
    give_room(state_, piece);
    const int result = inflate(&state_, Z_NO_FLUSH);
    is_whole_ = result == Z_STREAM_END;
    const size_t size = piece.size() - state_.avail_out;
    if (size != 0 && !sink({piece.data(), size})) {
      return true;
    }
    if (result != Z_OK && result != Z_BUF_ERROR && !is_whole_) {
      return false;
    }
  } while (state_.avail_in != 0 || state_.avail_out == 0);
  return true;
}

Deflater::Deflater(Account& account, Coding coding) : charge_(account, DEFLATE_BYTES) {
  const int bits = DEFLATE_WINDOW_BITS + (coding == Coding::gzip ? GZIP_WRAPPER : 0);
  if (deflateInit2(&state_, Z_BEST_SPEED, Z_DEFLATED, bits, DEFLATE_MEMORY_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

Deflater::~Deflater() { deflateEnd(&state_); }

void Deflater::feed(std::string_view bytes, int flush, const PieceSink& sink) {
  give_input(state_, bytes);
  Piece piece;
  do {
    give_room(state_, piece);
    deflate(&state_, flush);
    sink({piece.data(), piece.size() - state_.avail_out});
  } while (state_.avail_out == 0);
}

}  // namespace p4chain::stream
