#include "stream/quic.hpp"

#include "packet/headers.hpp"

namespace p4chain::stream {
namespace {

bool is_quic_version(uint64_t version) {
  constexpr uint64_t SECOND_VERSION = 0x6B3343CF;
  const uint64_t family = version >> 8U;
  const bool is_draft = family == 0xFF0000 || family == 0xFACEB0;
  const bool is_googles =
      version >> 16U == ('Q' << 8U | '0') || version >> 16U == ('T' << 8U | '0');
  return version == 1 || version == SECOND_VERSION || is_draft || is_googles;
}

bool begins_quic(const Stream& datagram) {
  constexpr uint8_t LONG_HEADER = 0x80;
  if (datagram.direction != TO_SERVER || datagram.size() < SMALLEST_QUIC_INITIAL) {
    return false;
  }
  const std::string start = datagram.copy(0, 5);
  const auto* bytes = reinterpret_cast<const uint8_t*>(start.data());
  return (bytes[0] & LONG_HEADER) != 0 && is_quic_version(load<4>(bytes + 1));
}

class QuicRefuser final : public MovableHandler {
 public:
  explicit QuicRefuser(std::unique_ptr<Handler> others) : others_(std::move(others)) {}

  // Browsers try it all the time, so it is counted and raises no alert.
  void on_data(Stream& stream) override {
    if (begins_quic(stream)) {
      passage_of(stream).context.refuse_unreadable();
    } else if (others_) {
      others_->on_data(stream);
    }
  }

  void archive(Archive& archive, Context& context) override {
    if (others_) {
      // NOLINTNEXTLINE(*-static-cast-downcast)
      static_cast<MovableHandler&>(*others_).archive(archive, context);
    }
  }

 private:
  std::unique_ptr<Handler> others_;
};

}  // namespace

std::unique_ptr<Handler> QuicRefusal::open(const Connection& connection) const {
  return std::make_unique<QuicRefuser>(others_ ? others_->open(connection) : nullptr);
}

}  // namespace p4chain::stream
