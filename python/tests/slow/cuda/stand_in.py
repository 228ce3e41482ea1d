"""Runs rushlight on the stand-ins that .ci/checks/cuda builds.

It always has a process of its own, since importing torch loads the real cuBLASLt and NVRTC.
"""

import inspect
import os
import pickle
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

from safetensors.torch import load_file
from support import saved

BINARY = os.environ["RUSHLIGHT"]
DRIVER, COMPILER = (Path(os.environ["STAND_INS"], name) for name in ("driver", "compiler"))
KEPT = ("RUSHLIGHT_KERNEL_CACHE", "STAND_IN_SOURCES")


class Gpu:
    """A folder to work in, and an environment in which no real library is found."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {name: os.environ[name] for name in KEPT if name in os.environ} | {
            "PATH": "/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{DRIVER}:{COMPILER}",
            "STAND_IN_LOG": str(folder / "log"),
        }

    def save(self, function, *args, **kwargs):
        (self.folder / "model.pt2").write_bytes(saved(function, *args, **kwargs))

    def start(self, words, variables, given=None):
        (self.folder / "log").write_text("")
        environment = self.environment | {name: str(own) for name, own in variables.items()}
        return subprocess.run(
            words, cwd=self.folder, env=environment, input=given, capture_output=True
        )

    def command(self, line, **variables):
        finished = self.start([BINARY, *line.split()], variables)
        assert finished.returncode == 0, finished.stderr.decode()
        return finished.stdout.decode()

    def refusal(self, line="run model.pt2 --device cuda", **variables):
        finished = self.start([BINARY, *line.split()], variables)
        assert finished.returncode == 1 and not finished.stdout, finished.stderr.decode()
        return finished.stderr.decode()

    def run(self, flags="", **variables):
        """The results for the saved sample."""
        self.command(f"run model.pt2 --device cuda --output out.safetensors {flags}", **variables)
        results = load_file(self.folder / "out.safetensors")
        return [results[str(position)].clone() for position in range(len(results))]

    def steps_on_cpu(self):
        plan = self.command("inspect model.pt2 --device cuda --stage planned")
        return [line for line in plan.splitlines() if "(" in line and " on cuda" not in line]

    def python(self, function, *args, **variables):
        """Calls a function that imports what it needs, and gives its result."""
        code = textwrap.dedent(inspect.getsource(function)) + textwrap.dedent(f"""
            import pickle, sys
            pickle.dump({function.__name__}(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        """)
        folders = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        variables = {"PYTHONPATH": folders, "PYTHONDONTWRITEBYTECODE": 1} | variables
        finished = self.start([sys.executable, "-c", code], variables, pickle.dumps(args))
        assert finished.returncode == 0, finished.stderr.decode()
        return pickle.loads(finished.stdout)

    def events(self):
        """What the driver did for the last process: the amounts of each kind of event."""
        events = defaultdict(list)
        for line in (self.folder / "log").read_text().splitlines():
            kind, amount = line.split()
            events[kind].append(int(amount))
        return events
