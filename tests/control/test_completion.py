"""Shell completion, typed into an interactive bash."""

import os
import pty
import select
import subprocess

import pytest

from tests.support.shared import P4CHAIN, program


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's home after `p4chain --install-completion`."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "chains.yaml").touch()
    # Typer looks for the shell among its parents, so bash must not exec the command.
    command = [program("bash"), "-c", "p4chain --install-completion; exit $?"]
    subprocess.run(command, env=environment_in(folder), check=True, capture_output=True)
    return folder


def environment_in(home):
    return {"HOME": str(home), "PATH": f"{P4CHAIN.parent}:/usr/bin:/bin", "TERM": "dumb"}


def after_tab(typed, home):
    ours, theirs = pty.openpty()
    command = [program("setsid"), "--ctty", program("bash"), "-i"]
    terminal = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=home, env=environment_in(home), **terminal) as shell:
        try:
            assert select.select([ours], [], [], 30)[0], "bash shows no prompt"
            # Ctrl-A goes to the line's start, so that the completed line is printed and not run.
            os.write(ours, f"{typed}\t\x01echo line: \nexit\n".encode())
            printed = shell.communicate(timeout=60)[0].decode()
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)
    return printed.partition("line: ")[2].strip()


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("p4chain rep", "p4chain replay"),
        ("p4chain pipeline b", "p4chain pipeline build"),
        ("p4chain replay chains.yaml --eng", "p4chain replay chains.yaml --engine"),
        ("p4chain replay chains.yaml --engine s", "p4chain replay chains.yaml --engine swx"),
        ("p4chain check cha", "p4chain check chains.yaml"),
    ],
)
def test_tab_completes_commands_options_choices_and_files(home, typed, completed):
    assert after_tab(typed, home) == completed
