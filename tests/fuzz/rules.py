"""Any text as a rule file: it gives rules that the workers could take, or a plain error."""

import contextlib
import json
import sys

import atheris

with atheris.instrument_imports(include=["p4chain"]):
    from p4chain.base.errors import InputError
    from p4chain.functions.ips.encoding import encoded
    from p4chain.functions.ips.reader import read_rules
    from p4chain.functions.ips.syntax import statements
    from p4chain.match.parser import Expression


def read(data):
    with contextlib.suppress(InputError):
        text = data.decode(errors="replace")
        rules, _ = read_rules(list(statements(text, "fuzz.rules")), {}, 4096)
        json.dumps(encoded(rules))
        for rule in rules:
            Expression.of(rule.header.tree(addresses=True, ports=True))


if __name__ == "__main__":
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
