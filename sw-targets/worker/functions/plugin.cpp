// A stream function from a library of the user's.
#include <dlfcn.h>
#include <sys/mman.h>

#include <fstream>

#include "ports/descriptor.hpp"
#include "worker/functions/registry.hpp"
#include "worker/functions/streaming.hpp"

namespace p4chain {
namespace {

class Plugin final : public stream::StreamFunction {
 public:
  explicit Plugin(const Json& options) {
    load_copy(options.at("path"));
    const auto* own = static_cast<const stream::Export*>(dlsym(library_.get(), "p4chain_function"));
    if (own == nullptr || own->version != stream::Export::VERSION ||
        own->level != options.at("level")) {
      throw std::invalid_argument(options.at("path").get<std::string>() +
                                  " is not the library that the controller has");
    }
    std::vector<const char*> words;
    for (const Json& word : options.at("options")) {
      words.push_back(word.get_ref<const std::string&>().c_str());
    }
    words.push_back(nullptr);
    std::array<char, stream::Export::ERROR_BYTES> error{};
    function_ = {own->make(words.data(), error.data()), own->destroy};
    if (!function_) {
      throw std::invalid_argument(error.data());
    }
  }

  [[nodiscard]] std::unique_ptr<stream::Handler> open(
      const stream::Connection& connection) const override {
    return function_->open(connection);
  }

 private:
  // Open streams keep the code that they began with, even if the file is built anew.
  void load_copy(const std::string& path) {
    static std::atomic<unsigned> serial;
    const Descriptor memory(checked(memfd_create("p4chain-function", MFD_CLOEXEC), "memfd_create"));
    // dlopen takes a name that it has seen for the same library.
    std::string name = "/proc/self/fd/";
    for (unsigned bits = ++serial; bits != 0; bits /= 2) {
      name += bits % 2 == 0 ? "./" : ".//";
    }
    name += std::to_string(memory.get());
    if (!(std::ofstream(name, std::ios::binary) << std::ifstream(path, std::ios::binary).rdbuf())) {
      throw std::invalid_argument("cannot read " + path + " on a worker");
    }
    library_.reset(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library_) {
      throw std::invalid_argument("cannot load " + path + ": " + dlerror());  // NOLINT(*-mt-unsafe)
    }
  }

  std::unique_ptr<void, int (*)(void*)> library_{nullptr, dlclose};
  std::unique_ptr<stream::StreamFunction, void (*)(stream::StreamFunction*)> function_{nullptr,
                                                                                       nullptr};
};

}  // namespace

std::unique_ptr<Function> make_plugin(const FunctionSetup& setup) {
  return std::make_unique<Streaming>(setup.options, std::make_shared<Plugin>(setup.options),
                                     Drop::stream, true);
}

}  // namespace p4chain
