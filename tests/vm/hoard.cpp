// Loaded into a data plane, whose pools are too large for any traffic to empty them. While a file
// exists, it keeps all the buffers that no ring and no core has.
#include <rte_mempool.h>
#include <unistd.h>

#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Hoard = std::vector<std::pair<rte_mempool*, void*>>;

void take_all(rte_mempool* pool, void* hoard) {
  for (void* buffer = nullptr; rte_mempool_generic_get(pool, &buffer, 1, nullptr) == 0;) {
    static_cast<Hoard*>(hoard)->emplace_back(pool, buffer);
  }
}

void follow(const std::string& path) {
  for (Hoard hoard;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    if (access(path.c_str(), F_OK) == 0) {
      rte_mempool_walk(take_all, &hoard);
    } else {
      for (auto [pool, buffer] : std::exchange(hoard, {})) {
        rte_mempool_generic_put(pool, &buffer, 1, nullptr);
      }
    }
  }
}

}  // namespace

extern "C" void start_hoarding(const char* path) {
  std::thread(follow, std::string(path)).detach();
}
