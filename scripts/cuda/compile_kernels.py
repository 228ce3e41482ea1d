"""Compiles with the real NVRTC the kernels that the stand-in has left in a folder.

    python -m scripts.cuda.compile_kernels FOLDER [--target sm_80] [--library libnvrtc.so.12]

Kernels that compiled are listed in the folder, so an interrupted run resumes.
"""

import argparse
import ctypes
import importlib.util
import multiprocessing
import sys
from pathlib import Path

KERNELS_IN_PROGRAM = 64


def installed_nvrtc() -> Path:
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations or [] if package else []
    found = [path for own in folders for path in sorted(Path(own).glob("*/lib/libnvrtc.so.*"))]
    return found[0] if found else sys.exit("NVRTC was not found: pip install nvidia-cuda-nvrtc")


def texts(items: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(items))(*(item.encode() for item in items))


def compile_or_exit(library: Path, kernels: list[Path], target: str) -> None:
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    nvrtc, folder, program = ctypes.CDLL(str(library)), kernels[0].parent, ctypes.c_void_p()
    source = "".join(path.read_text() for path in [folder / "includes", *kernels])
    headers = sorted(folder.glob("*.cuh"))
    contents, names = (
        texts([own.read_text() for own in headers]),
        texts([own.name for own in headers]),
    )
    options = [own for own in (folder / "options").read_text().split() if "architecture" not in own]
    options.append(f"--gpu-architecture={target}")
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.encode(), None, len(headers), contents, names
    )
    status = nvrtc.nvrtcCompileProgram(program, len(options), texts(options))
    if status != 0 and len(kernels) == 1:
        length = ctypes.c_size_t()
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(length))
        log = ctypes.create_string_buffer(length.value)
        nvrtc.nvrtcGetProgramLog(program, log)
        print(log.value.decode(), file=sys.stderr)
    sys.exit(status != 0)


def failing(library: Path, kernels: list[Path], target: str) -> list[Path]:
    """Each program has a process of its own, since NVRTC can crash."""
    process = multiprocessing.Process(target=compile_or_exit, args=(library, kernels, target))
    process.start()
    process.join()
    if process.exitcode == 0:
        return []
    if len(kernels) == 1:
        print(f"{kernels[0]} does not compile for {target} (status {process.exitcode})")
        return kernels
    half = len(kernels) // 2
    return failing(library, kernels[:half], target) + failing(library, kernels[half:], target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", action="append", help="default: sm_80 and sm_90")
    parser.add_argument("--library", type=Path, help="default: that of NVIDIA's pip package")
    arguments = parser.parse_args()
    library = arguments.library or installed_nvrtc()
    kernels, failures = sorted(arguments.folder.glob("*.cu")), 0
    if not kernels:
        sys.exit(f"{arguments.folder} holds no kernels")
    for target in arguments.target or ["sm_80", "sm_90"]:
        record = arguments.folder / f"compiled-{library.name}-{target}"
        done = set(record.read_text().split()) if record.exists() else set()
        left, failed = [own for own in kernels if own.name not in done], []
        for start in range(0, len(left), KERNELS_IN_PROGRAM):
            group = left[start : start + KERNELS_IN_PROGRAM]
            failed += failing(library, group, target)
            with record.open("a") as file:
                file.writelines(f"{own.name}\n" for own in group if own not in failed)
        print(f"{target}: {len(kernels) - len(failed)} of {len(kernels)} kernels compile")
        failures += len(failed)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
