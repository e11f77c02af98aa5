"""Services that the tests build as a user would."""

from tests.support.shared import ROOT, p4chain


def build_services(folder):
    """`echo` is the template, and `tester` is in tests/services."""
    assert p4chain("function", "new", "echo", "--service", cwd=folder).returncode == 0
    for source in (folder / "echo.cpp", ROOT / "tests/services/tester.cpp"):
        built = p4chain("function", "build", source, "--out", folder)
        assert built.returncode == 0 and not built.stderr, built.stderr


def tester(mode, more=""):
    return f"plugin: {{load: tester, options: {{mode: {mode}}}{more}}}"
