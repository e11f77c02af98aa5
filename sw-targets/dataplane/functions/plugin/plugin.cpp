// A stream function or a service from a library of the user's.
#include <dlfcn.h>
#include <sys/mman.h>

#include <fstream>

#include "functions/streaming.hpp"
#include "io/descriptor.hpp"
#include "p4chain/functions/plugin/settings.pb.h"
#include "packet/messages.hpp"
#include "sdk/service.hpp"
#include "worker/function.hpp"

namespace p4chain {
namespace {

// dlopen takes a name that it has seen for the same library, and descriptors' numbers come again.
std::string unused_name_of(int descriptor) {
  static std::atomic<unsigned> serial;
  std::string name = "/proc/self/fd/";
  for (unsigned bits = ++serial; bits != 0; bits /= 2) {
    name += bits % 2 == 0 ? "./" : ".//";
  }
  return name + std::to_string(descriptor);
}

template <typename Export, typename Made>
class Loaded {
 public:
  Loaded(const proto::plugin::Settings& settings, const char* symbol) {
    load_copy(settings.path());
    const auto* own = static_cast<const Export*>(dlsym(library_.get(), symbol));
    bool is_same = own != nullptr && own->version == Export::VERSION;
    if constexpr (requires { own->level; }) {
      is_same = is_same && static_cast<uint32_t>(own->level) == settings.level();
    }
    if (!is_same) {
      throw std::invalid_argument(settings.path() + " is not the library that the controller has");
    }
    auto words = each_of(settings.words(), [](const std::string& word) { return word.c_str(); });
    words.push_back(nullptr);
    std::array<char, stream::Export::ERROR_BYTES> error{};
    function_ = {own->make(words.data(), error.data()), own->destroy};
    if (!function_) {
      throw std::invalid_argument(error.data());
    }
  }

  // It keeps the library loaded.
  static std::shared_ptr<const Made> from(const proto::plugin::Settings& settings,
                                          const char* symbol) {
    const auto loaded = std::make_shared<Loaded>(settings, symbol);
    return {loaded, loaded->function_.get()};
  }

 private:
  // Open streams keep the code that they began with, even if the file is built anew.
  void load_copy(const std::string& path) {
    const Descriptor memory(checked(memfd_create("p4chain-function", MFD_CLOEXEC), "memfd_create"));
    const std::string name = unused_name_of(memory.get());
    if (!(std::ofstream(name, std::ios::binary) << std::ifstream(path, std::ios::binary).rdbuf())) {
      throw std::invalid_argument("cannot read " + path + " on a worker");
    }
    library_.reset(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library_) {
      throw std::invalid_argument("cannot load " + path + ": " + dlerror());  // NOLINT(*-mt-unsafe)
    }
  }

  std::unique_ptr<void, int (*)(void*)> library_{nullptr, dlclose};
  std::unique_ptr<Made, void (*)(Made*)> function_{nullptr, nullptr};
};

}  // namespace

std::unique_ptr<Function> make_plugin(const FunctionSetup& setup) {
  const auto settings = parsed<proto::plugin::Settings>(setup.settings);
  if (settings.is_service()) {
    return std::make_unique<Streaming>(
        settings.stream(),
        Loaded<endpoint::Export, endpoint::Service>::from(settings, "p4chain_service"));
  }
  return std::make_unique<Streaming>(
      settings.stream(),
      Loaded<stream::Export, stream::StreamFunction>::from(settings, "p4chain_function"),
      Drop::stream, true);
}

}  // namespace p4chain
