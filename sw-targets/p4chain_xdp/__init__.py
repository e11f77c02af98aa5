"""Loads and fills the XDP programs of sw-targets/bpf."""

from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
