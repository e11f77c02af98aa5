// Plays a trace to an element's Verilog, one call for each of its cycles, and checks that the call
// moves what the C++ moved.
#pragma once

#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "trace.hpp"

namespace elements {

struct FifoPins {
  std::string name;
  size_t channel;  // in the trace
  bool is_input;
  bool is_control;
  void* item;
  uint8_t* ready;
  const uint8_t* moves;
};

struct Pins {
  std::function<void()> evaluate;
  uint8_t* clock;
  uint8_t* reset_n;
  uint64_t* now;
  const uint8_t* finished;
  std::vector<FifoPins> fifos;
};

class Testbench {
 public:
  Testbench(Pins pins, const char* path) : pins_(std::move(pins)), trace_(path, std::ios::binary) {
    for (std::string line; std::getline(trace_, line) && !line.empty();) {
      Channel& channel = channels_.emplace_back();
      for (size_t at = line.rfind('\t') + 1; at < line.size(); at += 2) {
        channel.mask += static_cast<char>(std::stoi(line.substr(at, 2), nullptr, 16));
      }
    }
  }

  // Prints how many calls of each sort took how many cycles, or else the first difference.
  int run() {
    *pins_.reset_n = 0;
    tick();
    tick();
    *pins_.reset_n = 1;
    uint64_t call = 1;
    try {
      for (; read_cycle(); ++call) {
        play_call();
      }
    } catch (const std::runtime_error& difference) {
      std::cerr << "in call " << call << ", " << difference.what();
      return 1;
    }
    for (const auto& [sort_and_cycles, calls] : histogram_) {
      std::cout << sort_and_cycles.first << ' ' << sort_and_cycles.second << ' ' << calls << '\n';
    }
    return 0;
  }

 private:
  static constexpr unsigned MAX_CALL_CYCLES = 1000000;

  struct Channel {
    std::string mask;
    int events = 0;
    std::deque<std::string> items;  // with the one written in this cycle
  };

  bool read_cycle() {
    trace_.read(reinterpret_cast<char*>(pins_.now), sizeof *pins_.now);
    for (Channel& channel : channels_) {
      if ((channel.events & WAS_READ) != 0) {
        channel.items.pop_front();
      }
      channel.events = trace_.get();
      if (trace_ && (channel.events & WAS_WRITTEN) != 0) {
        std::string& item = channel.items.emplace_back(channel.mask.size(), '\0');
        trace_.read(item.data(), static_cast<std::streamsize>(item.size()));
      }
    }
    return trace_.good();
  }

  void play_call() {
    for (const FifoPins& fifo : pins_.fifos) {
      offer(fifo);
    }
    unsigned cycles = 1;
    for (; *pins_.finished == 0; ++cycles) {
      if (cycles == MAX_CALL_CYCLES) {
        throw std::runtime_error("the Verilog does not finish");
      }
      tick();
    }
    std::string sort = "idle";
    for (const FifoPins& fifo : pins_.fifos) {
      check(fifo);
      if (*fifo.moves != 0 && sort != "items") {
        sort = fifo.is_control ? "signals" : "items";
      }
    }
    ++histogram_[{sort, cycles}];
    tick();
  }

  void offer(const FifoPins& fifo) const {
    const Channel& channel = channels_[fifo.channel];
    *fifo.ready = (channel.events & (fifo.is_input ? HAD_ITEM : HAD_ROOM)) != 0 ? 1 : 0;
    if (fifo.is_input && *fifo.ready != 0) {
      channel.items.front().copy(static_cast<char*>(fifo.item), channel.mask.size());
    } else if (fifo.is_input) {  // an empty FIFO may show anything
      std::memset(fifo.item, 0xA5, channel.mask.size());
    }
  }

  void check(const FifoPins& fifo) const {
    const Channel& channel = channels_[fifo.channel];
    const bool has_moved = (channel.events & (fifo.is_input ? WAS_READ : WAS_WRITTEN)) != 0;
    if (has_moved != (*fifo.moves != 0)) {
      throw std::runtime_error(std::string("only the ") + (has_moved ? "C++" : "Verilog") +
                               (fifo.is_input ? " reads " : " writes ") + fifo.name);
    }
    for (size_t at = 0; has_moved && !fifo.is_input && at < channel.mask.size(); ++at) {
      const auto mask = static_cast<uint8_t>(channel.mask[at]);
      const int got = static_cast<const uint8_t*>(fifo.item)[at] & mask;
      const int wanted = static_cast<uint8_t>(channel.items.back()[at]) & mask;
      if (got != wanted) {
        throw std::runtime_error("byte " + std::to_string(at) + " of " + fifo.name + " is " +
                                 std::to_string(got) + " in the Verilog and " +
                                 std::to_string(wanted) + " in the C++");
      }
    }
  }

  void tick() const {
    *pins_.clock = 0;
    pins_.evaluate();
    *pins_.clock = 1;
    pins_.evaluate();
  }

  Pins pins_;
  std::ifstream trace_;
  std::vector<Channel> channels_;
  std::map<std::pair<std::string, unsigned>, uint64_t> histogram_;
};

}  // namespace elements
