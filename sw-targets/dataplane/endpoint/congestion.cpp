#include "endpoint/congestion.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace p4chain::endpoint {
namespace {

constexpr uint32_t MAX_CONGESTION_WINDOW = 1 << 30;

// RFC 6928
uint32_t initial_window(uint32_t mss) { return std::min(10 * mss, std::max(2 * mss, 14600U)); }

// RFC 5681
class NewReno : public Congestion {
  void avoid(const Progress& progress) override {
    counted_ += progress.bytes;
    if (counted_ >= window) {
      counted_ -= window;
      window += mss;
    }
  }
  uint64_t threshold_after_loss(uint64_t flight) override { return flight / 2; }
  void restart() override { counted_ = 0; }

  uint64_t counted_ = 0;
};

// RFC 9438
class Cubic final : public Congestion {
  static constexpr double C = 0.4;
  static constexpr double BETA = 0.7;

  void avoid(const Progress& progress) override {
    const double size = window;
    if (epoch_ == 0) {
      epoch_ = progress.now;
      peak_ = std::max(peak_, size);
      peak_after_ = std::cbrt((peak_ - size) / mss / C);
      reno_ = size;
    }
    const double share = static_cast<double>(progress.bytes) / size;
    reno_ += (reno_ < peak_ ? 3 * (1 - BETA) / (1 + BETA) : 1) * mss * share;
    const double seconds = static_cast<double>(progress.now + progress.round_trip - epoch_) / 1e9;
    const double cubic = peak_ + (C * mss * std::pow(seconds - peak_after_, 3));
    const double step = (std::clamp(cubic, size, 1.5 * size) - size) * std::min(share, 1.0);
    window = static_cast<uint32_t>(std::min<double>(std::max(size + step, reno_), UINT32_MAX));
  }

  uint64_t threshold_after_loss(uint64_t flight) override {
    // Below its last peak, it makes room for a newer flow.
    peak_ = window < peak_ ? window * (1 + BETA) / 2 : window;
    return static_cast<uint64_t>(static_cast<double>(flight) * BETA);
  }

  void restart() override { epoch_ = 0; }

  uint64_t epoch_ = 0;
  double peak_ = 0;
  double peak_after_ = 0;  // seconds
  double reno_ = 0;
};

// RFC 8257
class Dctcp final : public NewReno {
  static constexpr double GAIN = 1.0 / 16;

  void observe(const Progress& progress) override {
    acked_ += progress.bytes;
    marked_ += progress.is_marked ? progress.bytes : 0;
    if (progress.acked > round_end_) {
      alpha_ += GAIN * ((static_cast<double>(marked_) / static_cast<double>(acked_)) - alpha_);
      acked_ = marked_ = 0;
      round_end_ = progress.sent;
    }
  }

  void on_mark(uint64_t /*flight*/) override {
    reduce_to(static_cast<uint64_t>(window * (1 - (alpha_ / 2))));
  }

  [[nodiscard]] bool echoes_each_mark() const override { return true; }

  double alpha_ = 1;
  uint64_t acked_ = 0;
  uint64_t marked_ = 0;
  uint64_t round_end_ = 0;
};

template <typename Kind>
std::unique_ptr<Congestion> make_congestion() {
  return std::make_unique<Kind>();
}

}  // namespace

Congestion::Maker Congestion::named(std::string_view name) {
  for (const auto& [own, maker] :
       {std::pair<std::string_view, Maker>{"newreno", make_congestion<NewReno>},
        {"cubic", make_congestion<Cubic>},
        {"dctcp", make_congestion<Dctcp>}}) {
    if (name == own) {
      return maker;
    }
  }
  throw std::invalid_argument("this data plane has no congestion control " + std::string(name));
}

void Congestion::begin(uint32_t segment, bool has_lost_syn) {
  mss = segment;
  window = has_lost_syn ? mss : initial_window(mss);
}

void Congestion::grow(const Progress& progress) {
  if (window >= MAX_CONGESTION_WINDOW) {
    return;
  }
  if (window < threshold_) {
    window = static_cast<uint32_t>(
        std::min<uint64_t>(window + std::min<uint64_t>(progress.bytes, window), threshold_));
  } else {
    avoid(progress);
  }
}

void Congestion::reduce_to(uint64_t size) {
  window = threshold_ = static_cast<uint32_t>(std::max<uint64_t>(size, 2 * mss));
  restart();
}

// Bytes that have arrived beyond a gap make the flight larger than the window.
void Congestion::on_loss(uint64_t flight) {
  reduce_to(threshold_after_loss(std::min<uint64_t>(flight, window)));
}

void Congestion::on_timeout(uint64_t flight, bool is_first) {
  if (is_first) {
    on_loss(flight);
  }
  window = mss;
  restart();
}

void Congestion::on_idle() {
  window = std::min(window, initial_window(mss));
  restart();
}

}  // namespace p4chain::endpoint
