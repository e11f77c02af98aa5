// Builds DPDK's SWX pipeline through its configuration calls, since its own spec reader is private.
// The cores take turns at one pipeline: this engine is there to be right, not fast.
#include <rte_mbuf.h>
#include <rte_swx_ctl.h>
#include <rte_swx_pipeline.h>

#include <cstring>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <system_error>

#include "p4chain/proto/engine.pb.h"
#include "packet/messages.hpp"
#include "pipeline/engine.hpp"
#include "shared.hpp"

namespace p4chain {
namespace {

using Spec = proto::SwxPipeline;

static_assert(DISCARD == SWITCH_PORTS);
constexpr uint32_t OUTPUT_PORTS = DISCARD + 1;
constexpr uint32_t INSTRUCTIONS_PER_TURN = 256;

void check(int status, const std::string& what) {
  if (status != 0) {
    throw std::system_error(-status, std::generic_category(), "DPDK's pipeline refuses " + what);
  }
}

const char* text_or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

std::vector<const char*> texts(const auto& list) {
  return each_of(list, [](const std::string& text) { return text.c_str(); });
}

uint32_t count_of(const auto& items) { return static_cast<uint32_t>(items.size()); }

class SwxEngine final : public Engine {
 public:
  explicit SwxEngine(const proto::Pipeline& given) {
    const Spec& spec = given.swx();
    rte_swx_pipeline* pipeline = nullptr;
    check(rte_swx_pipeline_config(&pipeline, nullptr, 0), "to start");
    pipeline_.reset(pipeline);
    add_ports(spec.input_ports());
    add_types(spec);
    add_registers(given);
    for (const Spec::Action& action : spec.actions()) {
      std::vector<const char*> body = texts(action.body());
      check(rte_swx_pipeline_action_config(pipeline, action.name().c_str(),
                                           text_or_null(action.arguments()), body.data(),
                                           count_of(body)),
            "action " + action.name());
    }
    for (const Spec::Table& table : spec.tables()) {
      add_table(table);
    }
    std::vector<const char*> program = texts(spec.program());
    check(rte_swx_pipeline_instructions_config(pipeline, program.data(), count_of(program)),
          "the program");
    check(rte_swx_pipeline_build(pipeline), "to build");
    control_.reset(rte_swx_ctl_pipeline_create(pipeline));
    check(control_ ? 0 : -ENOMEM, "to make its tables");
  }

  std::unique_lock<std::mutex> run(unsigned /*core*/, std::span<Packet> packets) override {
    std::unique_lock lock(mutex_);
    waiting_ = packets;
    unfinished_ = packets.size();
    while (unfinished_ != 0) {
      rte_swx_pipeline_run(pipeline_.get(), INSTRUCTIONS_PER_TURN);
    }
    return lock;
  }

  Install prepare_table(size_t table, const TableImage& image) override {
    const std::scoped_lock lock(mutex_);
    Loaded& loaded = tables_.at(table);
    const TableImage old(loaded.records, image.key_size(), image.data_size());
    if (!loaded.records.empty()) {
      stage(loaded, old, rte_swx_ctl_pipeline_table_entry_delete);
    }
    stage(loaded, image, rte_swx_ctl_pipeline_table_entry_add);
    rte_swx_table_entry fallback = entry_of(image, image.entries());
    check(rte_swx_ctl_pipeline_table_default_entry_add(control_.get(), loaded.name.c_str(),
                                                       &fallback),
          "the default of " + loaded.name);
    check(rte_swx_ctl_pipeline_commit(control_.get(), 1), "the entries of " + loaded.name);
    loaded.records.assign(image.key(0), image.key(image.entries()) + image.record_size());
    return [](unsigned) {};
  }

  void add_share(unsigned core, size_t array, size_t first, std::span<uint64_t> sums) override {
    const std::scoped_lock lock(mutex_);
    for (size_t index = 0; core == 0 && index < sums.size(); ++index) {
      check(rte_swx_ctl_pipeline_regarray_read(pipeline_.get(), registers_.at(array).c_str(),
                                               static_cast<uint32_t>(first + index), &sums[index]),
            "to read a register");
    }
  }

  void set_share(unsigned core, size_t array, size_t first, size_t count, uint64_t value) override {
    const std::scoped_lock lock(mutex_);
    for (size_t index = first; core == 0 && index < first + count; ++index) {
      check(rte_swx_ctl_pipeline_regarray_write(pipeline_.get(), registers_.at(array).c_str(),
                                                static_cast<uint32_t>(index), value),
            "to write a register");
    }
  }

 private:
  struct Port {
    SwxEngine* engine;
    uint16_t id;
  };

  struct Loaded {
    std::string name;
    std::vector<uint8_t> records;
  };

  struct Free {
    void operator()(rte_swx_pipeline* pipeline) const { rte_swx_pipeline_free(pipeline); }
    void operator()(rte_swx_ctl_pipeline* control) const { rte_swx_ctl_pipeline_free(control); }
  };

  static int receive(void* handle, rte_swx_pkt* out) {
    const auto& port = *static_cast<Port*>(handle);
    std::span<Packet>& waiting = port.engine->waiting_;
    if (waiting.empty() || waiting.front().port != port.id) {
      return 0;
    }
    Packet& packet = waiting.front();
    auto* start = static_cast<uint8_t*>(packet.buffer->buf_addr);
    *out = {.handle = &packet,
            .pkt = start,
            .offset = static_cast<uint32_t>(packet.data - start),
            .length = packet.size};
    waiting = waiting.subspan(1);
    return 1;
  }

  static void transmit(void* handle, rte_swx_pkt* in) {
    const auto& port = *static_cast<Port*>(handle);
    auto& packet = *static_cast<Packet*>(in->handle);
    packet.data = in->pkt + in->offset;
    packet.size = in->length;
    packet.port = port.id;
    --port.engine->unfinished_;
  }

  void add_ports(uint32_t inputs) {
    const auto create = [](void* port) { return port; };
    const auto ignore = [](void*, auto...) {};
    rte_swx_port_in_ops input{
        .create = create, .free = ignore, .pkt_rx = receive, .stats_read = ignore};
    rte_swx_port_out_ops output{.create = create,
                                .free = ignore,
                                .pkt_tx = transmit,
                                .pkt_fast_clone_tx = ignore,
                                .pkt_clone_tx = ignore,
                                .flush = ignore,
                                .stats_read = ignore};
    check(rte_swx_pipeline_port_in_type_register(pipeline_.get(), "burst", &input), "our ports");
    check(rte_swx_pipeline_port_out_type_register(pipeline_.get(), "burst", &output), "our ports");
    for (uint32_t id = 0; id < OUTPUT_PORTS; ++id) {
      Port& port = ports_.emplace_back(Port{.engine = this, .id = static_cast<uint16_t>(id)});
      check(rte_swx_pipeline_port_out_config(pipeline_.get(), id, "burst", &port), "a port");
      if (id < inputs) {
        check(rte_swx_pipeline_port_in_config(pipeline_.get(), id, "burst", &port), "a port");
      }
    }
  }

  void add_types(const Spec& spec) {
    rte_swx_pipeline* pipeline = pipeline_.get();
    for (const Spec::Struct& type : spec.structs()) {
      std::vector<rte_swx_field_params> fields;
      for (const Spec::Field& field : type.fields()) {
        fields.push_back({.name = field.name().c_str(), .n_bits = field.bits()});
      }
      const bool ends_in_varbit = type.fields().rbegin()->is_varbit();
      check(
          rte_swx_pipeline_struct_type_register(pipeline, type.name().c_str(), fields.data(),
                                                count_of(fields), static_cast<int>(ends_in_varbit)),
          "struct " + type.name());
    }
    for (const Spec::Header& header : spec.headers()) {
      check(rte_swx_pipeline_packet_header_register(pipeline, header.name().c_str(),
                                                    header.type().c_str()),
            "header " + header.name());
    }
    check(rte_swx_pipeline_packet_metadata_register(pipeline, spec.metadata().c_str()),
          "the metadata");
  }

  void add_registers(const proto::Pipeline& given) {
    rte_swx_pipeline* pipeline = pipeline_.get();
    for (const proto::Register& array : given.registers()) {
      registers_.push_back(array.name());
      check(rte_swx_pipeline_regarray_config(pipeline, registers_.back().c_str(), array.slots(),
                                             array.first_value()),
            "register " + registers_.back());
    }
  }

  void add_table(const Spec::Table& table) {
    std::vector<rte_swx_match_field_params> fields;
    // Masks express every kind of match, so one kind of table serves.
    for (const std::string& field : table.keys()) {
      fields.push_back({.name = field.c_str(), .match_type = RTE_SWX_TABLE_MATCH_WILDCARD});
    }
    std::vector<const char*> actions = texts(table.actions());
    rte_swx_pipeline_table_params parameters{};
    parameters.fields = fields.empty() ? nullptr : fields.data();
    parameters.n_fields = count_of(fields);
    parameters.action_names = actions.data();
    parameters.n_actions = count_of(actions);
    parameters.default_action_name = table.default_action().c_str();
    parameters.default_action_args = text_or_null(table.default_arguments());
    tables_.push_back({.name = table.name(), .records = {}});
    check(rte_swx_pipeline_table_config(pipeline_.get(), tables_.back().name.c_str(), &parameters,
                                        nullptr, nullptr, table.size()),
          "table " + tables_.back().name);
  }

  static rte_swx_table_entry entry_of(const TableImage& image, uint32_t row) {
    rte_swx_table_entry entry{};
    entry.key = const_cast<uint8_t*>(image.key(row));
    entry.key_mask = const_cast<uint8_t*>(image.mask(row));
    entry.key_priority = row;  // here 0 is the best
    entry.action_id = image.action(row);
    entry.action_data = const_cast<uint8_t*>(image.data(row));
    return entry;
  }

  // Worst first: of two entries with one key and mask, SWX keeps the one that came last.
  void stage(const Loaded& table, const TableImage& image, auto operation) {
    for (uint32_t row = image.entries(); row-- != 0;) {
      rte_swx_table_entry entry = entry_of(image, row);
      const int status = operation(control_.get(), table.name.c_str(), &entry);
      if (status != 0) {
        rte_swx_ctl_pipeline_abort(control_.get());
      }
      check(status, "an entry of " + table.name);
    }
  }

  std::deque<Port> ports_;
  std::unique_ptr<rte_swx_pipeline, Free> pipeline_;
  std::unique_ptr<rte_swx_ctl_pipeline, Free> control_;
  std::vector<Loaded> tables_;
  std::vector<std::string> registers_;
  std::mutex mutex_;
  std::span<Packet> waiting_;
  size_t unfinished_ = 0;
};

}  // namespace

std::unique_ptr<Engine> make_swx_engine(const proto::Pipeline& pipeline) {
  return std::make_unique<SwxEngine>(pipeline);
}

}  // namespace p4chain
