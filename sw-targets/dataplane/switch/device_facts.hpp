// What an open device offers, and what was made of it, for `p4chain doctor` and `selftest`.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "io/device.hpp"

namespace p4chain {

using DeviceFacts =
    std::map<std::string, std::variant<uint64_t, std::string, std::vector<std::string>>>;

DeviceFacts device_facts(Device& device);
// As DPDK has them. The name is without the device's arguments.
DeviceFacts dpdk_facts(const std::string& name);
std::string dpdk_version();

}  // namespace p4chain
