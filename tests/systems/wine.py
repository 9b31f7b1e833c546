"""`make test-windows`: pytest on Windows' own Python and Node, under Wine.

    python -m tests.systems.wine [PYTEST ARGUMENT...]

lostreply goes into a virtual environment with a space in its path, as many a user's has.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import lostreply
from tests.support.install import CHECKOUT, Bundle, InstallError, System, _run

_COMPILER = "x86_64-w64-mingw32-gcc"
_HERE = CHECKOUT / "build" / "wine"
_VENV = _HERE / "prefix" / "drive_c" / "a venv"

# Wheels written in Rust import this function, which Wine 8 lacks.
_PROCESS_PRNG = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE to, SIZE_T size) {
    return SystemFunction036(to, size);
}
"""


class Wine(System):
    def find(self):
        return shutil.which(_COMPILER) and shutil.which("wine")


class WindowsPython(Bundle):
    def fetch(self):
        _run(
            *("micromamba", "create", "--yes", "--prefix", self.folder, "--platform", "win-64"),
            *("--override-channels", "--channel", "conda-forge", *self.packages),
        )
        (self.folder / "DLLs" / "_wmi.pyd").unlink()  # Python does without, and Wine's WMI fails.
        source = self.folder / "prng.c"
        source.write_text(_PROCESS_PRNG, "utf-8")
        _run(_COMPILER, "-shared", "-o", self.folder / "bcryptprimitives.dll", source, "-ladvapi32")


WINE = Wine("wine", ("wine", "wine64", "gcc-mingw-w64-x86-64-win32"))
PYTHON = WindowsPython("windows", ("python=3.12", "nodejs=22"))


def _on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def _environment():
    home = _HERE / "home"
    home.mkdir(parents=True, exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "WINEPREFIX": str(_HERE / "prefix"),
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=",
        "WINEDEBUG": "-all",
        "WINEPATH": ";".join(map(_on_windows, (PYTHON.folder, PYTHON.folder / "Library" / "bin"))),
    }


def _wine(*argv):
    """Through pipes: Python and Node cannot use every kind of descriptor that Wine passes on."""
    with subprocess.Popen(
        ["wine", *map(str, argv)],
        env=_environment(),
        cwd=CHECKOUT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        process.stdin.close()
        while block := process.stdout.read1():
            sys.stdout.buffer.write(block)
            sys.stdout.flush()
    return process.returncode


def _set_up():
    WINE.install()
    PYTHON.install()
    if not (_VENV / "pyvenv.cfg").exists():
        _wine("winecfg", "-v", "win10")
        shutil.copy(PYTHON.folder / "bcryptprimitives.dll", _VENV.parent / "windows" / "system32")
        if _wine(PYTHON.folder / "python.exe", "-m", "venv", "--without-pip", r"C:\a venv"):
            raise InstallError("Windows' Python does not start under Wine")
    packages = _VENV / "Lib" / "site-packages"
    _run(
        *(os.environ.get("UV", "uv"), "pip", "install", "--python", sys.executable),
        *("--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.12"),
        *("--target", packages, "-c", CHECKOUT / "constraints.txt"),
        *("-r", CHECKOUT / "pyproject.toml", "pytest", "pytest-asyncio", "pytest-timeout"),
    )
    shutil.rmtree(packages / "lostreply", ignore_errors=True)
    shutil.copytree(Path(lostreply.__file__).parent, packages / "lostreply")


def main():
    try:
        _set_up()
        return _wine(_VENV / "Scripts" / "python.exe", "-m", "pytest", *sys.argv[1:])
    except InstallError as error:
        return f"could not set up Wine: {error}"
    finally:
        if shutil.which("wineserver"):  # Only this prefix's, with whatever a failed test left.
            subprocess.run(["wineserver", "--kill"], env=_environment(), check=False)


if __name__ == "__main__":
    sys.exit(main())
