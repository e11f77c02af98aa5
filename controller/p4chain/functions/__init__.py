"""The network functions. To add one, write its module and list its class here."""

from p4chain.functions.balance import Balance
from p4chain.functions.base import Function
from p4chain.functions.cache import Cache
from p4chain.functions.count import Count
from p4chain.functions.firewall import Firewall
from p4chain.functions.http import Http
from p4chain.functions.ips import Ips
from p4chain.functions.ipsec import Ipsec
from p4chain.functions.limit import Limit
from p4chain.functions.monitor import Monitor
from p4chain.functions.nat import Nat
from p4chain.functions.plugin import Plugin
from p4chain.functions.replace import Replace
from p4chain.functions.socks import Socks
from p4chain.functions.tls import Tls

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
