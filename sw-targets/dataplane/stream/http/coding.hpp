// The content codings gzip and deflate, a piece at a time.
#pragma once

#include <zlib.h>

#include <functional>

#include "stream/account.hpp"
#include "stream/http/head.hpp"

namespace p4chain::stream {

enum class Coding : uint8_t { identity, gzip, deflate, other };

Coding coding_of(const Head& head);

// Gives whether to go on.
using PieceSink = std::function<bool(std::string_view)>;

class Inflater {
 public:
  Inflater(Account& account, Coding coding);
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  // Gives false if the bytes are not of that coding.
  bool feed(std::string_view bytes, const PieceSink& sink);
  [[nodiscard]] bool is_whole() const { return is_whole_; }

 private:
  z_stream state_{};
  Charge charge_;
  Coding coding_;
  bool has_begun_ = false;
  bool is_whole_ = false;
  bool is_padded_ = false;
};

class Deflater {
 public:
  Deflater(Account& account, Coding coding);
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;
  ~Deflater();

  // `flush` is zlib's.
  void feed(std::string_view bytes, int flush, const PieceSink& sink);

 private:
  z_stream state_{};
  Charge charge_;
};

}  // namespace p4chain::stream
