// Hides what follows a label, as far as the end of its line:
//   - plugin: {load: NAME, options: {label: "password="}}
#include <stdexcept>
#include <stream_function.hpp>

using namespace p4chain::stream;

// Each session gets a copy, so members are its state.
class Redact final : public Handler {
 public:
  explicit Redact(const Options& options) {
    if (!options.contains("label") || options.at("label").empty()) {
      throw std::invalid_argument("give it a label");
    }
    label_ = options.at("label");
  }

  void on_data(Stream& stream) override {
    bool& is_hiding = is_hiding_[stream.direction];
    while (stream.size() != 0) {
      if (is_hiding) {
        stream.remove(std::min(stream.find("\r"), stream.find("\n")));
        is_hiding = stream.size() == 0;
        continue;
      }
      stream.pass(stream.find(label_));
      if (stream.size() < label_.size()) {
        return;  // what is left may be the start of a label, and is held
      }
      stream.pass(label_.size());
      stream.insert("(hidden)");
      stream.alert("a secret was hidden");
      is_hiding = true;
    }
  }

 private:
  std::string label_;
  std::array<bool, 2> is_hiding_{};
};

P4CHAIN_FUNCTION(Redact, resized);
