"""The command line's manners, which only a terminal shows."""

import os
import pty
import re
import signal
import subprocess
import sys

import pytest
from support import FIXTURES

COLOUR = re.compile(rb"\x1b\[[0-9;]*m")


def read_from_terminal(arguments, until, no_colour):
    """Starts the command on a terminal, and presses Ctrl-C once it has printed `until`."""
    ours, theirs = pty.openpty()
    settings = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    settings |= {"TERM": "xterm", **({"NO_COLOR": "1"} if no_colour else {})}
    command = [sys.executable, "-m", "rushlight", *arguments]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=settings) as process:
        os.close(theirs)
        printed = b""
        while until not in printed:
            printed += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    return printed, process.returncode


@pytest.mark.parametrize("no_colour", [False, True])
def test_a_long_benchmark_shows_progress_and_can_be_stopped(no_colour):
    arguments = ["bench", FIXTURES / "affine.pt2", "--warmup", "4000000000"]
    printed, status = read_from_terminal(arguments, b"left", no_colour)
    assert b"Warming up" in printed and b"/4000000000" in printed
    assert (bool(COLOUR.search(printed)), status) == (not no_colour, -signal.SIGINT)


@pytest.mark.parametrize("no_colour", [False, True])
def test_a_slow_load_shows_a_spinner(no_colour, tmp_path):
    os.mkfifo(tmp_path / "never.safetensors")
    arguments = ["run", FIXTURES / "affine.pt2", "--weights", tmp_path / "never.safetensors"]
    printed, _ = read_from_terminal(arguments, b"Loading", no_colour)
    assert bool(COLOUR.search(printed)) != no_colour


@pytest.mark.parametrize("no_colour", [False, True])
@pytest.mark.parametrize("arguments", [["run", "absent.pt2"], ["run", "--absent"]])
def test_errors_have_colour_unless_it_is_declined(arguments, no_colour):
    printed, _ = read_from_terminal(arguments, b"absent", no_colour)
    assert bool(COLOUR.search(printed)) != no_colour
