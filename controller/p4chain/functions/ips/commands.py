"""What `p4chain status` says of skipped rules."""

from __future__ import annotations

from p4chain.base.output import counted, say
from p4chain.functions.commands import Commands, Json


class IpsCommands(Commands):
    def say_status(self, status: Json) -> None:
        for own in status["skipped_rules"]:
            rules = counted(own["rules"], f"{own['action']} rule")
            say(f"  {own['function']} in {own['chain']} skips {rules}")
