// The functions. To add one, write its file and list it here.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "worker/function.hpp"

namespace p4chain {

using FunctionFactory = std::unique_ptr<Function>(const FunctionSetup&);

FunctionFactory make_balance, make_cache, make_count, make_firewall, make_http, make_ips,
    make_ipsec, make_limit, make_monitor, make_nat, make_plugin, make_replace, make_socks, make_tls;

inline constexpr auto FUNCTIONS = std::to_array<std::pair<std::string_view, FunctionFactory*>>({
    {"balance", make_balance},
    {"cache", make_cache},
    {"count", make_count},
    {"firewall", make_firewall},
    {"http", make_http},
    {"ips", make_ips},
    {"ipsec", make_ipsec},
    {"limit", make_limit},
    {"monitor", make_monitor},
    {"nat", make_nat},
    {"plugin", make_plugin},
    {"replace", make_replace},
    {"socks", make_socks},
    {"tls", make_tls},
});

}  // namespace p4chain
