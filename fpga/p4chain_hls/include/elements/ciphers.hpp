// Ciphers and hashes by themselves. A frame's first flit is a header, and the text follows it.
#pragma once

#include "p4chain/aes.hpp"
#include "p4chain/sha.hpp"

namespace elements {

// The index is the key's size.
inline void set_aes_key(AesKey& key, Signal& signal, bool is_asked) {
  if (signal.require(is_asked && AesKey::takes(signal.index))) {
    key.set(signal.data, signal.index);
  }
  for (uint8_t& byte : signal.data) {
    byte = 0;
  }
}

// Encrypts or decrypts. The header starts with the first counter block. Without a key, it waits.
class AesCtr : public Element {
 public:
  enum Command { SET_KEY };

  AesCtr() {
#pragma HLS aggregate variable = key_
  }

  void handle(In<Flit> in, Out<Flit> out) {
    if (!key_.is_set() || in.empty() || out.full()) {
      return;
    }
    Flit flit = in.read();
    if (flit.is_first()) {
      counter_.start(flit.bytes, load<4>(flit.bytes + NONCE_BYTES));
    } else {
      counter_.apply(key_, flit.bytes, flit.size());
    }
    out.write(flit);
  }

  void control(Signal& signal) { set_aes_key(key_, signal, signal.command == SET_KEY); }

 private:
  AesKey key_;
  CounterMode counter_;
};

// Encrypts or decrypts, and authenticates.
//
// The header has 12 bytes of nonce, 2 with the size of the extra data, and 1 that is not 0 to
// decrypt. The extra data comes next, filled up to whole flits. The tag is a frame on `tags`; what
// was decrypted must not be used before that has been compared. Without a key, it waits.
class AesGcm : public Element {
 public:
  enum Command { SET_KEY };

  AesGcm() {
#pragma HLS aggregate variable = key_
  }

  void handle(In<Flit> in, Out<Flit> out, Out<Flit> tags) {
    if (!key_.is_set() || in.empty() || out.full() || tags.full()) {
      return;
    }
    Flit flit = in.read();
    if (flit.is_first()) {
      gcm_.start(flit.bytes);
      extra_left_ = load<2>(flit.bytes + NONCE_BYTES);
      decrypts_ = flit.bytes[NONCE_BYTES + 2] != 0;
    } else if (extra_left_ != 0) {
      gcm_.authenticate(key_, flit.bytes, least(extra_left_, flit.size()));
      extra_left_ = beyond(extra_left_, FLIT_BYTES);
    } else {
      gcm_.apply(key_, flit.bytes, flit.size(), decrypts_);
    }
    out.write(flit);
    if (flit.is_last()) {
      Flit tag{{}, flit.time, BLOCK_BYTES, 0, flit.mark, flit.note};
      gcm_.finish(key_, tag.bytes);
      tags.write(tag);
    }
  }

  void control(Signal& signal) { set_aes_key(key_, signal, signal.command == SET_KEY); }

 private:
  AesKey key_;
  Gcm gcm_;
  unsigned extra_left_;
  bool decrypts_;
};

// Turns each frame into the SHA-1, the SHA-256 or the HMAC of its text.
class Sha : public Element {
 public:
  enum Command { CONFIGURE };

  Sha() {
#pragma HLS aggregate variable = key_
#pragma HLS aggregate variable = result_
  }

  void handle(In<Flit> in, Out<Flit> out) {
    is_working_ = is_ending_ && !out.full();
    if (is_working_) {
      is_ending_ = !digest_.finish(key_, result_.bytes);
      if (!is_ending_) {
        out.write(result_);
      }
    } else if (!is_ending_ && !in.empty()) {
      const Flit flit = in.read();
      if (flit.is_first()) {
        digest_.start(key_);
      } else {
        digest_.absorb(flit.bytes, flit.size());
      }
      const auto size = static_cast<uint16_t>(key_.inner.digest_bytes());
      result_ = {{}, flit.time, size, 0, flit.mark, flit.note};
      is_ending_ = flit.is_last();
    }
  }

  void control(Signal& signal) {
    bool is_sha256 = false;
    bool has_key = false;
    uint8_t key[SHA_BLOCK_BYTES] = {};
    if (signal.require(signal.command == CONFIGURE)) {
      signal.get(is_sha256, has_key, key);
      key_.set(is_sha256, has_key, key);
    }
    for (uint8_t& byte : signal.data) {
      byte = 0;
    }
  }

  bool is_busy() const { return is_working_; }

 private:
  DigestKey key_;
  Digest digest_;
  Flit result_;
  bool is_ending_;
  bool is_working_;
};

}  // namespace elements
