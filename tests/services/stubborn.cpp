// A stream function for the tests, whose core never comes back from the first data that it sees.
#include <atomic>
#include <stream_function.hpp>

using namespace p4chain::stream;

class Stubborn final : public Handler {
 public:
  explicit Stubborn(const Options& /*options*/) {}

  void on_data(Stream& /*stream*/) override {
    for (std::atomic<bool> spins = true; spins;) {
    }
  }
};

P4CHAIN_FUNCTION(Stubborn, resized);
