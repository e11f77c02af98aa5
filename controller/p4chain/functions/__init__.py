"""The network functions. To add one, write its module and list its class here."""

from p4chain.functions.balance.function import Balance
from p4chain.functions.base import Function
from p4chain.functions.cache.function import Cache
from p4chain.functions.count.function import Count
from p4chain.functions.firewall.function import Firewall
from p4chain.functions.http.function import Http
from p4chain.functions.ips.function import Ips
from p4chain.functions.ipsec.function import Ipsec
from p4chain.functions.limit.function import Limit
from p4chain.functions.monitor.function import Monitor
from p4chain.functions.nat.function import Nat
from p4chain.functions.plugin.function import Plugin
from p4chain.functions.replace.function import Replace
from p4chain.functions.socks.function import Socks
from p4chain.functions.tls.function import Tls

FUNCTIONS: dict[str, type[Function]] = {
    function.kind: function
    for function in (
        Firewall,
        Nat,
        Balance,
        Count,
        Limit,
        Ipsec,
        Ips,
        Replace,
        Http,
        Tls,
        Cache,
        Socks,
        Monitor,
        Plugin,
    )
}
