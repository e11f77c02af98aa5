"""Loads and fills the BPF programs of sw-targets/bpf."""

from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
