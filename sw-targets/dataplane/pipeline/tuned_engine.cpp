#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

#include "p4chain/proto/engine.pb.h"
#include "packet/messages.hpp"
#include "pipeline/table.hpp"

namespace p4chain {
namespace {

class TunedEngine final : public Engine {
 public:
  TunedEngine(const proto::Pipeline& pipeline, unsigned cores)
      : library_(dlopen(pipeline.tuned().library().c_str(), RTLD_NOW)),
        direct_bits_(pipeline.tuned().direct_bits().begin(), pipeline.tuned().direct_bits().end()),
        cores_(cores) {
    if (!library_) {
      throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
    }
    spares_sessions = pipeline.tuned().spares_sessions();
    program_ = reinterpret_cast<Program>(dlsym(library_.get(), "p4chain_run"));
    for (PerCore& core : cores_) {
      core.searchers.resize(direct_bits_.size());
      core.views.resize(direct_bits_.size());
      for (const proto::Register& array : pipeline.registers()) {
        const size_t slots = array.slots();
        core.arrays.push_back(std::make_unique<Pages<uint64_t>>(slots));
        core.registers.push_back(core.arrays.back()->data());
        if (const uint64_t first = array.first_value(); first != 0) {
          std::fill_n(core.registers.back(), slots, first);
        }
      }
    }
  }

  std::unique_lock<std::mutex> run(unsigned core, std::span<Packet> packets) override {
    Turn turn{{.registers = nullptr,
               .wait = wait_for_turn,
               .to_peek_at = cores_.front().registers.data(),
               .has_peeked = false},
              this,
              {}};
    const ProgramContext context{.tables = cores_[core].views.data(),
                                 .registers = cores_[core].registers.data(),
                                 .turn = &turn};
    program_(context, packets.data(), static_cast<uint32_t>(packets.size()));
    // The core that wrote what it has seen must have sent its own packets first.
    if (turn.has_peeked && !turn.lock) {
      const std::scoped_lock wait(shared_mutex_);
    }
    return std::move(turn.lock);
  }

  Install prepare_table(size_t table, const TableImage& image) override {
    auto built = std::make_shared<const Table>(image, direct_bits_.at(table));
    // The old searchers end up here, and are freed once the cores run again.
    auto searchers = std::make_shared<std::vector<std::unique_ptr<TableSearcher>>>(cores_.size());
    std::ranges::generate(*searchers, [&] { return std::make_unique<TableSearcher>(built); });
    return [this, table, searchers](unsigned core) {
      cores_[core].searchers[table].swap((*searchers)[core]);
      cores_[core].views[table] = cores_[core].searchers[table]->view();
    };
  }

  void add_share(unsigned core, size_t array, size_t first, std::span<uint64_t> sums) override {
    const uint64_t* share = cores_[core].registers.at(array) + first;
    std::ranges::transform(sums, std::span(share, sums.size()), sums.begin(), std::plus<>());
  }

  void set_share(unsigned core, size_t array, size_t first, size_t count, uint64_t value) override {
    std::fill_n(cores_[core].registers.at(array) + first, count, value);
  }

 private:
  struct Unload {
    void operator()(void* library) const { dlclose(library); }
  };

  struct PerCore {
    std::vector<std::unique_ptr<TableSearcher>> searchers;
    std::vector<TableView> views;
    std::vector<std::unique_ptr<Pages<uint64_t>>> arrays;
    std::vector<uint64_t*> registers;
  };

  struct Turn : RegisterTurn {
    TunedEngine* engine;
    std::unique_lock<std::mutex> lock;
  };

  // The first core's arrays serve as the shared ones.
  static void wait_for_turn(RegisterTurn& waiting) {
    auto& turn = static_cast<Turn&>(waiting);
    turn.lock = std::unique_lock(turn.engine->shared_mutex_);
    turn.registers = turn.engine->cores_.front().registers.data();
  }

  std::mutex shared_mutex_;
  std::unique_ptr<void, Unload> library_;
  Program program_ = nullptr;
  std::vector<unsigned> direct_bits_;
  std::vector<PerCore> cores_;
};

}  // namespace

std::unique_ptr<Engine> make_tuned_engine(const proto::Pipeline& pipeline, unsigned cores) {
  return std::make_unique<TunedEngine>(pipeline, cores);
}

}  // namespace p4chain
