#include "switch/data_plane.hpp"

#include <stdexcept>

#include "p4chain/proto/engine.pb.h"
#include "p4chain/proto/workers.pb.h"

namespace p4chain {

void DataPlane::load_pipeline(const proto::Pipeline& pipeline) {
  staged_engine_ =
      pipeline.has_tuned() ? make_tuned_engine(pipeline, cores_) : make_swx_engine(pipeline);
}

void DataPlane::commit_pipeline() {
  auto paused = pause_all();
  if (staged_engine_) {
    engine_ = std::move(staged_engine_);
  }
  if (commons_) {
    use_engine();
  }
  paused.clear();
  flush_flows();
}

void DataPlane::use_engine() {
  commons_->engine = engine_.get();
  commons_->flows.skips_pipeline =
      engine_ && engine_->spares_sessions && !commons_->topology.uplink;
}

void DataPlane::visit_cached(
    const std::function<void(Worker& worker, Sessions& sessions, Sessions::Ref ref)>& visit) const {
  constexpr size_t VISITED_PER_PAUSE = 256;
  for (const auto& core : commons_->cores) {
    for (size_t left = SIZE_MAX; left != 0; std::this_thread::yield()) {
      const auto paused = core->pause();
      left = core->worker().flow_table().visit_some(
          left, VISITED_PER_PAUSE, std::bind_front(visit, std::ref(core->worker())));
    }
  }
}

void DataPlane::review_flows() const {
  if (commons().flows.is_kernels()) {
    visit_cached(&Worker::review);
  }
}

void DataPlane::flush_flows() const {
  for (unsigned core = 0; commons_ && core < commons_->cores.size(); ++core) {
    const auto paused = pause(core);
    commons_->cores[core]->worker().cache().invalidate();
  }
  if (commons_ && commons_->flows.is_kernels()) {
    visit_cached(
        [](Worker& /*worker*/, Sessions& sessions, Sessions::Ref ref) { sessions.uncache(ref); });
  }
}

void DataPlane::set_table(size_t table, const TableImage& image) {
  const Engine::Install install = newest_engine().prepare_table(table, image);
  for (unsigned core = 0; core < cores_; ++core) {
    const auto paused = pause(core);
    install(core);
  }
}

std::vector<uint64_t> DataPlane::read_register(size_t array, size_t first, size_t count) {
  std::vector<uint64_t> sums(count);
  for (unsigned core = 0; core < cores_; ++core) {
    const auto paused = pause(core);
    newest_engine().add_share(core, array, first, sums);
  }
  return sums;
}

void DataPlane::write_register(size_t array, size_t first, size_t count, uint64_t value) {
  for (unsigned core = 0; core < cores_; ++core) {
    const auto paused = pause(core);
    newest_engine().set_share(core, array, first, count, core == 0 ? value : 0);
  }
}

void DataPlane::configure(const proto::Setup& setup) {
  const auto guard_map = setup.has_presence() ? std::optional(setup.presence()) : std::nullopt;
  auto fresh = std::make_shared<const Plan>(setup.plan(), cores_, nullptr, FACTORIES, guard_map);
  stop();
  replay_.reset();
  commons_.reset();
  staged_plan_.reset();
  earlier_plan_.reset();
  const bool is_live = !setup.devices().empty();
  const auto kernels = setup.has_flow_table() ? std::optional(setup.flow_table()) : std::nullopt;
  // NOLINTNEXTLINE(modernize-make-unique): it would have to move the locks inside
  commons_.reset(new CoreCommons{.plan = fresh,
                                 .buffers = buffers_,
                                 .is_live = is_live,
                                 .flows = {fresh->session_limit, fresh->steering.seed(), kernels},
                                 .queues = CoreQueues(cores_)});
  use_engine();
  for (unsigned core = 0; core < cores_; ++core) {
    commons_->cores.push_back(std::make_unique<Core>(core, *commons_));
  }
  if (is_live) {
    live_ = std::make_unique<Live>(setup, *commons_, buffers_);
  } else {
    replay_ = std::make_unique<Replay>(*commons_);
  }
  set_bucket_map(setup.bucket_map(), {});
}

void DataPlane::update_function(size_t function, std::string_view update) {
  const auto paused = pause_all();
  commons().plan->functions.at(function).function->update(update);
}

std::optional<std::string> DataPlane::consult(size_t function, std::string_view question) {
  return commons().plan->functions.at(function).function->consult(question, now());
}

uint64_t DataPlane::blocks_version() {
  uint64_t sum = 0;
  for (const PlannedFunction& planned : commons().plan->functions) {
    sum += planned.function->blocks_version(now());
  }
  return sum;
}

void DataPlane::list_blocks(proto::Blocks& blocks) {
  const std::vector<PlannedFunction>& functions = commons().plan->functions;
  for (uint32_t function = 0; function < functions.size(); ++function) {
    const int first = blocks.blocks_size();
    functions[function].function->list_blocks(now(), blocks);
    for (int own = first; own < blocks.blocks_size(); ++own) {
      blocks.mutable_blocks(own)->set_function(function);
    }
  }
}

uint64_t DataPlane::now() const {
  uint64_t latest = live_ ? live_->now() : 0;
  for (unsigned core = 0; !live_ && core < cores_; ++core) {
    latest = std::max(latest, commons().cores[core]->now());
  }
  return latest;
}

const std::vector<Port>& DataPlane::ports() const { return commons().topology.ports; }

Live& DataPlane::live() {
  if (!live_) {
    throw std::logic_error("there are no devices");
  }
  return *live_;
}

Replay& DataPlane::replay() {
  if (!replay_) {
    throw std::logic_error("there is no plan for a replay");
  }
  return *replay_;
}

std::pair<unsigned, bool> DataPlane::inspect_uplink(const std::string& arguments,
                                                    uint64_t first_mac) {
  const DpdkSettings settings{.arguments = arguments, .cores = cores_, .first_mac = first_mac};
  const auto device = std::move(open_dpdk_devices({&settings, 1}, buffers_).front());
  return {device->queues(), device->steers_by_mac()};
}

void DataPlane::stop() {
  release();
  live_.reset();
  flush_flows();  // or the kernel would go on forwarding
  FACTORIES.finish_tunnels();
}

std::vector<CoreReport> DataPlane::report(bool with_groups) {
  if (with_groups || commons().flows.is_kernels()) {
    visit_cached(
        [](Worker& /*worker*/, Sessions& sessions, Sessions::Ref ref) { sessions.collect(ref); });
  }
  std::vector<CoreReport> reports;
  for (const auto& core : commons().cores) {
    const auto paused = core->pause();
    reports.push_back(
        {.counters = core->output().counters(), .worker = core->worker().report(with_groups)});
  }
  return reports;
}

std::vector<Event> DataPlane::take_alerts() {
  std::vector<Event> alerts;
  for (const auto& core : commons().cores) {
    const auto paused = core->pause();
    std::ranges::move(core->output().take_alerts(), std::back_inserter(alerts));
  }
  return alerts;
}

std::pair<unsigned, uint32_t> DataPlane::find_sessions(const SessionQuery& query, unsigned core,
                                                       uint32_t from,
                                                       std::vector<SessionView>& found) {
  constexpr uint32_t SWEPT_PER_PAUSE = 1024;
  while (core < cores_ && found.size() < query.most) {
    Core& own = *commons().cores[core];
    std::this_thread::yield();
    const auto paused = own.pause();
    if (!own.worker().sweep(SWEPT_PER_PAUSE)) {
      from = own.worker().find_sessions(query, from, found);
      core += from == 0 ? 1 : 0;
    }
  }
  return {core, from};
}

bool DataPlane::end_session(const Flow& forward) {
  return std::ranges::any_of(commons().cores, [&](const auto& core) {
    const auto paused = core->pause();
    return core->worker().end_session(forward);
  });
}

void DataPlane::set_watch(const std::shared_ptr<const Watch>& watch) {
  for (const auto& core : commons().cores) {
    const auto paused = core->pause();
    core->worker().set_watch(watch);
  }
  review_flows();
}

uint64_t DataPlane::take_trace_records(std::vector<TraceRecord>& trace_records) {
  uint64_t missed = 0;
  for (const auto& core : commons().cores) {
    const auto paused = core->pause();
    auto [own, more_missed] = core->worker().tracer().take_records();
    std::ranges::move(own, std::back_inserter(trace_records));
    missed += more_missed;
  }
  return missed;
}

CoreCommons& DataPlane::commons() const {
  if (!commons_) {
    throw std::logic_error("the workers have no plan");
  }
  return *commons_;
}

Engine& DataPlane::newest_engine() const {
  if (!staged_engine_ && !engine_) {
    throw std::logic_error("there is no pipeline");
  }
  return staged_engine_ ? *staged_engine_ : *engine_;
}

std::unique_lock<std::mutex> DataPlane::pause(unsigned core) const {
  return commons_ ? commons_->cores[core]->pause() : std::unique_lock<std::mutex>();
}

std::vector<std::unique_lock<std::mutex>> DataPlane::pause_all() const {
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(cores_);
  for (unsigned core = 0; core < cores_; ++core) {
    locks.push_back(pause(core));
  }
  return locks;
}

}  // namespace p4chain
