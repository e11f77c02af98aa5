"""tools/check-includes, which keeps the data plane's layers in order."""

import subprocess

import pytest

from tests.support.shared import ROOT


def check(*arguments):
    command = [ROOT / "tools/check-includes", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stderr


def test_no_include_of_the_data_plane_goes_upward():
    assert check() == (0, "")


@pytest.mark.parametrize(
    ("source", "included", "fault"),
    [
        ("worker/a.cpp", '"io/b.hpp"', None),
        ("functions/nat/a.cpp", '"functions/b.hpp"', None),
        ("stream/a.cpp", '"stream/http/b.hpp"', None),
        ("io/a.cpp", "<vector>", None),
        ("io/a.cpp", '"worker/b.hpp"', "worker/b.hpp is not below io"),
        ("io/a.cpp", "<worker/b.hpp>", "worker/b.hpp is not below io"),
        ("io/a.cpp", '"../worker/b.hpp"', "../worker/b.hpp is not below io"),
        ("pipeline/a.cpp", '"io/b.hpp"', "io/b.hpp is not below pipeline"),
        (
            "functions/nat/a.cpp",
            '"functions/tls/b.hpp"',
            "functions/tls/b.hpp is not below functions/nat",
        ),
        ("io/a.cpp", '"p4chain/element.hpp"', "p4chain/element.hpp is in no layer"),
        ("extras/a.cpp", '"io/b.hpp"', "the folder 'extras' is in no layer"),
    ],
)
def test_an_include_is_judged_by_its_layer(tmp_path, source, included, fault):
    folders = ("io", "worker", "functions", "functions/tls", "stream/http")
    files = {f"{folder}/b.hpp": "" for folder in folders} | {source: f"#include {included}\n"}
    for name, text in files.items():
        (path := tmp_path / "dataplane" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert check(tmp_path) == ((1, f"dataplane/{source}: {fault}\n") if fault else (0, ""))


def test_a_folder_without_sources_does_not_pass(tmp_path):
    assert check(tmp_path) == (1, f"{tmp_path} has no sources\n")
