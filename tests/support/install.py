"""Installs the real components that tests and benchmarks use. Standard library only.

    python -m tests.support.install [--peers] [NAME...]

Each bundle gets one folder under $LOSTREPLY_TOOLS (.tools/ in the checkout by default), with a
stamp that names what is in it, so a second run does nothing and a changed pin reinstalls.
"""

import argparse
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

# Neither package manager can be run twice at once.
_APT = threading.Lock()
_CONDA = threading.Lock()
_NODE = threading.Lock()


class InstallError(Exception):
    pass


def tools():
    return Path(os.environ.get("LOSTREPLY_TOOLS") or CHECKOUT / ".tools").resolve()


def _run(*argv, **env):
    if shutil.which(argv[0]) is None:
        raise InstallError(f"{argv[0]} is needed for this and is not on PATH")
    done = subprocess.run(
        [str(part) for part in argv],
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise InstallError(f"`{' '.join(done.args)}` failed:\n{done.stdout[-3000:]}")


@dataclass(frozen=True)
class Bundle:
    """Pinned packages that are installed together."""

    name: str
    packages: tuple[str, ...]

    @property
    def folder(self):
        return tools() / self.name

    def installed(self):
        stamp = self.folder / ".installed"
        return stamp.exists() and stamp.read_text("utf-8") == " ".join(self.packages)

    def install(self):
        if not self.installed():
            shutil.rmtree(self.folder, ignore_errors=True)
            tools().mkdir(parents=True, exist_ok=True)
            self.fetch()
            (self.folder / ".installed").write_text(" ".join(self.packages), "utf-8")

    def fetch(self):
        raise NotImplementedError

    def program(self, name):
        return [str(self.folder / "bin" / name)]


class Venv(Bundle):
    def fetch(self):
        uv = os.environ.get("UV", "uv")
        _run(uv, "venv", "--no-project", "--python", sys.executable, self.folder)
        _run(
            *(uv, "pip", "install", "--no-config", "--compile-bytecode"),
            *("--python", self.folder, *self.packages),
        )


class Conda(Bundle):
    def fetch(self):
        with _CONDA:
            _run(
                *("micromamba", "create", "--yes", "--prefix", self.folder),
                *("--override-channels", "--channel", "conda-forge", *self.packages),
            )


NODE = Conda("node", ("nodejs=22.22.3",))


class Npm(Bundle):
    """Runs on a Node of our own: the conformance suite needs a newer one than Debian has."""

    def installed(self):
        return NODE.installed() and super().installed()

    def fetch(self):
        with _NODE:
            NODE.install()
        self.folder.mkdir()
        _run(
            *(*NODE.program("npm"), "install", "--prefix", self.folder, "--ignore-scripts"),
            *("--no-package-lock", "--no-audit", "--no-fund", *self.packages),
            PATH=os.pathsep.join([str(NODE.folder / "bin"), os.environ["PATH"]]),
        )

    def program(self, name):
        return [*NODE.program("node"), str(self.folder / "node_modules" / ".bin" / name)]


class System(Bundle):
    """Whatever the machine already has, or else Debian's package."""

    def find(self):
        raise NotImplementedError

    def installed(self):
        return self.find() is not None

    def install(self):
        if self.installed():
            return
        if shutil.which("apt-get") is None:
            raise InstallError(f"install {self.name} with this system's package manager")
        apt = ["apt-get", "--yes", "--quiet"]
        if os.geteuid() != 0:
            apt = ["sudo", "--preserve-env=DEBIAN_FRONTEND", *apt]
        with _APT:
            _run(*apt, "update")
            _run(
                *(*apt, "install", "--no-install-recommends", *self.packages),
                DEBIAN_FRONTEND="noninteractive",
            )

    def program(self, name):
        return [str(self.find())]


class Chromium(System):
    def find(self):
        return shutil.which("chromium") or shutil.which("google-chrome")


class Chromedriver(System):
    def find(self):
        return shutil.which("chromedriver")


class Firefox(System):
    def find(self):
        found = shutil.which("firefox-esr") or shutil.which("firefox")
        return found and Path(found).resolve()


class Postgres(System):
    def find(self):
        found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
        return next((Path(path).resolve().parent for path in found if path), None)


class Redis(System):
    def find(self):
        return shutil.which("redis-server")


def _venv(name, program, *packages):
    return {name: (Venv(name, packages), program)}


def _conda(name, program, package):
    return {name: (Conda(name, (package,)), program)}


def _npm(name, program, version):
    return {name: (Npm(name, (f"@modelcontextprotocol/{name}@{version}",)), program)}


_SERVERS = Npm(
    "servers",
    tuple(
        f"@modelcontextprotocol/server-{name}@2026.8.31"
        for name in ("memory", "filesystem", "everything")
    ),
)

# Each component is a bundle and the name of a program in it.
TESTED = {
    "chromium": (Chromium("chromium", ("chromium",)), ""),
    "chromedriver": (Chromedriver("chromedriver", ("chromium-driver",)), ""),
    "firefox": (Firefox("firefox", ("firefox-esr",)), ""),
    **_conda("geckodriver", "geckodriver", "geckodriver=0.37.1"),
    "server-memory": (_SERVERS, "mcp-server-memory"),
    "server-filesystem": (_SERVERS, "mcp-server-filesystem"),
    "server-everything": (_SERVERS, "mcp-server-everything"),
    **_npm("inspector", "mcp-inspector", "2.12.0"),
    **_npm("conformance", "conformance", "0.2.0-alpha.12"),
    "oidc-provider": (Npm("oidc-provider", ("oidc-provider@9.16.1",)), ""),
    **_venv("mcp-server-git", "mcp-server-git", "mcp-server-git==2026.10.19"),
    **_venv("mcp-alchemy", "mcp-alchemy", "mcp-alchemy==2026.10.15.202659"),
    **_venv("redis-mcp-server", "redis-mcp-server", "redis-mcp-server==0.5.1"),
    **_venv("fastmcp", "fastmcp", "fastmcp==4.2.10"),
    **_venv("mcp-1", "python", "mcp==1.30.0"),
    **_venv("openai-agents", "python", "openai-agents==0.28.0"),
    **_venv("pydantic-ai", "python", "pydantic-ai-slim[mcp,openai]==2.82.0"),
    **_venv(
        "langchain",
        "python",
        "langchain-mcp-adapters==0.3.2",
        "langchain==1.7.1",
        "langchain-openai==1.8.11",
    ),
    **_venv("kubernetes-validate", "kubernetes-validate", "kubernetes-validate==1.37.0"),
    **_conda("jaeger", "jaeger-all-in-one", "jaeger-all-in-one=1.31.0"),
    **_conda("actionlint", "actionlint", "actionlint=1.7.12"),
    **_conda("docker-compose", "docker-compose", "docker-compose=5.5.1"),
    **_conda("zsh", "zsh", "zsh=5.9"),
    **_conda("fish", "fish", "fish=4.6.0"),
    "postgres": (Postgres("postgres", ("postgresql",)), ""),
    "redis": (Redis("redis", ("redis-server",)), ""),
}
PEERS = {
    **_venv("mcp-drill", "mcp-drill", "mcp-drill==0.0.1"),
    **_venv("mcp-proxy", "mcp-proxy", "mcp-proxy==0.13.0"),
    "fastmcp": TESTED["fastmcp"],
}
COMPONENTS = TESTED | PEERS


def _install(bundle):
    started = time.monotonic()
    try:
        bundle.install()
    except InstallError as error:
        print(f"could not install {bundle.name}: {error}", file=sys.stderr, flush=True)
        return False
    print(f"installed {bundle.name} in {time.monotonic() - started:.0f} s", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description="Install the real components that are missing.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all that tests use")
    parser.add_argument("--peers", action="store_true", help="the proxies that bench/ compares")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in COMPONENTS]:
        parser.error(f"no component {unknown[0]!r}; choose from {', '.join(COMPONENTS)}")
    names = [*options.names, *(PEERS if options.peers else ())] or TESTED
    bundles = dict.fromkeys(COMPONENTS[name][0] for name in names)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(_install, [each for each in bundles if not each.installed()]))
    # Away from CI the tests that need a missing component skip, and the others are worth running.
    return 1 if not all(results) and (os.environ.get("CI") or options.names or options.peers) else 0


if __name__ == "__main__":
    sys.exit(main())
