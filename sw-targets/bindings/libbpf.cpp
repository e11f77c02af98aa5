// The Python module p4chain_xdp._libbpf; _libbpf.pyi describes it.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <unistd.h>

#include <memory>
#include <system_error>
#include <utility>

namespace nb = nanobind;

namespace {

// BPF_F_XDP_DEV_BOUND_ONLY, which headers before Linux 6.3 lack.
constexpr uint32_t BOUND_TO_DEVICE = 1U << 6U;

// BPF_TCX_INGRESS came with Linux 6.6.
enum class Place : uint8_t { driver = BPF_XDP, ingress = 46 };

// libbpf gives a negative errno.
// A type of its own, since the translator below sees the exceptions of every module in the process.
struct Refusal : std::system_error {
  using std::system_error::system_error;
};

int checked(int result) {
  if (result < 0) {
    throw Refusal(-result, std::generic_category());
  }
  return result;
}

void raise_os_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  }
}

class Handle {
 public:
  explicit Handle(int result) : descriptor_(checked(result)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { close(); }

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void close() {
    if (descriptor_ >= 0) {
      ::close(std::exchange(descriptor_, -1));
    }
  }

 private:
  int descriptor_;
};

class Map : public Handle {
 public:
  Map(bpf_map_type kind, uint32_t key_size, uint32_t value_size, uint32_t entries)
      : Handle(create(kind, key_size, value_size, entries)),
        key_size_(key_size),
        value_size_(value_size) {}

  void put(const nb::bytes& key, const nb::bytes& value) {
    checked(bpf_map_update_elem(descriptor(), sized(key, key_size_), sized(value, value_size_),
                                BPF_ANY));
  }
  void discard(const nb::bytes& key) {
    const int result = bpf_map_delete_elem(descriptor(), sized(key, key_size_));
    checked(result == -ENOENT ? 0 : result);
  }

 private:
  static int create(bpf_map_type kind, uint32_t key_size, uint32_t value_size, uint32_t entries) {
    bpf_map_create_opts options{};
    options.sz = sizeof options;
    if (kind == BPF_MAP_TYPE_ARRAY) {
      options.map_flags = BPF_F_MMAPABLE;
    } else if (kind == BPF_MAP_TYPE_HASH || kind == BPF_MAP_TYPE_LPM_TRIE) {
      options.map_flags = BPF_F_NO_PREALLOC;
    }
    return bpf_map_create(kind, "p4chain", key_size, value_size, entries, &options);
  }

  // The kernel reads as many bytes as the map says, whatever it is given.
  static const void* sized(const nb::bytes& bytes, size_t size) {
    if (bytes.size() != size) {
      throw std::invalid_argument("the map takes " + std::to_string(size) + " bytes here, not " +
                                  std::to_string(bytes.size()));
    }
    return bytes.data();
  }

  uint32_t key_size_;
  uint32_t value_size_;
};

using Maps = std::map<std::string, const Map*>;

class Program : public Handle {
 public:
  Program(const std::string& path, const std::string& name, const Maps& maps, uint32_t device)
      : Handle(load(path, name, maps, device)) {}

 private:
  static int load(const std::string& path, const std::string& name, const Maps& maps,
                  uint32_t device) {
    const std::unique_ptr<bpf_object, decltype(&bpf_object__close)> object(
        bpf_object__open_file(path.c_str(), nullptr), bpf_object__close);
    checked(object ? 0 : -errno);
    bpf_map* map = nullptr;
    bpf_object__for_each_map(map, object.get()) {
      if (bpf_map__is_internal(map)) {
        continue;  // the constants that the compiler has put there
      }
      const auto given = maps.find(bpf_map__name(map));
      if (given == maps.end()) {
        throw std::invalid_argument(std::string("no map is given for ") + bpf_map__name(map));
      }
      checked(bpf_map__reuse_fd(map, given->second->descriptor()));
    }
    bpf_program* wanted = bpf_object__find_program_by_name(object.get(), name.c_str());
    checked(wanted != nullptr ? 0 : -ENOENT);
    bpf_program* each = nullptr;
    bpf_object__for_each_program(each, object.get()) {
      checked(bpf_program__set_autoload(each, each == wanted));
    }
    if (device != 0) {
      bpf_program__set_ifindex(wanted, device);
      checked(bpf_program__set_flags(wanted, BOUND_TO_DEVICE));
    }
    checked(bpf_object__load(object.get()));
    const int copy = fcntl(bpf_program__fd(wanted), F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? -errno : copy;
  }
};

class Link : public Handle {
 public:
  Link(const Program& program, int interface, Place place)
      : Handle(attach(program, interface, place)) {}

  void run(const Program& program) {
    checked(bpf_link_update(descriptor(), program.descriptor(), nullptr));
  }

 private:
  static int attach(const Program& program, int interface, Place place) {
    bpf_link_create_opts options{};
    options.sz = sizeof options;
    options.flags = place == Place::driver ? XDP_FLAGS_DRV_MODE : 0;
    return bpf_link_create(program.descriptor(), interface, static_cast<bpf_attach_type>(place),
                           &options);
  }
};

uint32_t ingress_programs(int interface) {
  uint32_t count = 0;
  const auto type = static_cast<bpf_attach_type>(Place::ingress);
  return bpf_prog_query(interface, type, 0, nullptr, nullptr, &count) == 0 ? count : 0;
}

class EgressFilter {
 public:
  EgressFilter(const Program& program, int interface) {
    hook_.sz = sizeof hook_;
    hook_.ifindex = interface;
    hook_.attach_point = BPF_TC_EGRESS;
    run(program);
  }

  void run(const Program& program) {
    bpf_tc_opts options = first();
    options.prog_fd = program.descriptor();
    options.flags = BPF_TC_F_REPLACE;
    checked(bpf_tc_attach(&hook_, &options));
  }
  // It may have gone with its interface.
  void close() {
    const bpf_tc_opts options = first();
    bpf_tc_detach(&hook_, &options);
  }

 private:
  static bpf_tc_opts first() {
    bpf_tc_opts options{};
    options.sz = sizeof options;
    options.handle = options.priority = 1;
    return options;
  }

  bpf_tc_hook hook_{};  // NOLINT(bugprone-invalid-enum-default-initialization)
};

}  // namespace

NB_MODULE(_libbpf, module) {
  // The verifier can take seconds, and so can a driver that sets up its queues anew.
  const nb::call_guard<nb::gil_scoped_release> slow;

  nb::set_leak_warnings(false);  // daemon threads hold maps until the process ends
  nb::register_exception_translator(raise_os_error);
  module.def("silence", [] { libbpf_set_print(nullptr); });
  module.def("ingress_programs", &ingress_programs, slow);
  nb::enum_<bpf_map_type>(module, "Kind")
      .value("HASH", BPF_MAP_TYPE_HASH)
      .value("ARRAY", BPF_MAP_TYPE_ARRAY)
      .value("ARRAY_PER_CPU", BPF_MAP_TYPE_PERCPU_ARRAY)
      .value("PREFIXES", BPF_MAP_TYPE_LPM_TRIE)
      .value("SOCKETS", BPF_MAP_TYPE_XSKMAP);
  nb::class_<Handle>(module, "Handle")
      .def_prop_ro("descriptor", &Handle::descriptor)
      .def("close", &Handle::close, slow);
  nb::class_<Map, Handle>(module, "Map")
      .def(nb::init<bpf_map_type, uint32_t, uint32_t, uint32_t>())
      .def("put", &Map::put)
      .def("discard", &Map::discard);
  nb::class_<Program, Handle>(module, "Program")
      .def(nb::init<const std::string&, const std::string&, const Maps&, uint32_t>(), slow);
  nb::enum_<Place>(module, "Place").value("DRIVER", Place::driver).value("INGRESS", Place::ingress);
  nb::class_<Link, Handle>(module, "Link")
      .def(nb::init<const Program&, int, Place>(), slow)
      .def("run", &Link::run, slow);
  nb::class_<EgressFilter>(module, "EgressFilter")
      .def(nb::init<const Program&, int>(), slow)
      .def("run", &EgressFilter::run, slow)
      .def("close", &EgressFilter::close, slow);
}
