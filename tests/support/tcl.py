"""Runs a vendor tool's script under tclsh, with stand-ins for the tool's commands."""

from tests.support.shared import output_of

# A query gives its own words, so that a later command shows what it was given.
_STAND_INS = """
rename unknown {}
proc unknown args { puts [join $args "\\t"]; return "<[join $args]>" }
"""


def commands_of(script):
    """The words of each command that Tcl itself lacks. It runs in the script's folder."""
    runner = script.with_name("runner.tcl")
    runner.write_text(f"{_STAND_INS}\ncd {{{script.parent}}}\nsource {script.name}\n")
    return [line.split("\t") for line in output_of("tclsh", runner).splitlines()]
