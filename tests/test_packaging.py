"""What a user gets: the package installed away from the checkout, and the files that build it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from tests.docs import tutorial
from tests.support.components import component, scratch_env
from tests.support.install import CHECKOUT

UV = os.environ.get("UV", "uv")
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own: uncommitted work in, build leftovers out."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    options = {"cwd": copy, "env": scratch_env(tmp_path_factory.mktemp("git"))}
    run("git", "init", **options)
    run("git", "add", ".", **options)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m.",
        **options,
    )
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    # Built from the source distribution, so this tests that too.
    out = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", out, cwd=repository)
    [built] = out.glob("*.whl")
    return built


@pytest.mark.real
def test_the_wheel_holds_every_source_file_and_nothing_under_a_bare_name(wheel, repository):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not re.match(r"lostreply-.*-info/", name)}
    assert {name.split("/")[0] for name in names} == {"lostreply"}
    assert names == {
        f"{package.replace('.', '/')}/{path.relative_to(repository / folder).as_posix()}"
        for package, folder in FOLDERS.items()
        for path in (repository / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def install(package, folder):
    venv = folder / "venv"
    run(UV, "venv", "--python", sys.executable, venv, cwd=folder)
    pins = CHECKOUT / "constraints.txt"
    run(UV, "pip", "install", "--python", venv, "-c", pins, package, cwd=folder)
    return venv


@pytest.fixture(scope="module")
def with_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("installed"))


@pytest.mark.real
def test_the_tutorial_works_from_the_wheel_in_an_empty_folder(with_wheel, tmp_path):
    (folder := tmp_path / "empty").mkdir()
    path = os.pathsep.join([str(with_wheel / "bin"), os.defpath])
    ran = tutorial.follow(folder, scratch_env(tmp_path, PATH=path))
    assert [status for _, status in ran] == [0, 1, 0, 0], ran
    assert (folder / "before/report.html").exists()
    [control] = folder.glob("before/*control*/verdict.json")
    assert json.loads(control.read_bytes())["outcome"] == "pass"

    assert tutorial.commands_in_ci() == {command for command, _ in ran[-2:]}
    (folder / "retries.yml").write_text(tutorial.WORKFLOW, "utf-8")
    run(*component("actionlint"), "retries.yml", cwd=folder, env=scratch_env(tmp_path))


@pytest.mark.real
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_installed_outside_the_checkout(
    source, wheel, with_wheel, repository, tmp_path
):
    venv = with_wheel if source == "wheel" else install(f"git+{repository.as_uri()}", tmp_path)

    options = {"cwd": tmp_path, "env": scratch_env(tmp_path)}
    lostreply = venv / "bin" / "lostreply"
    assert wheel.name.split("-")[1] in run(lostreply, "--version", **options)
    run(lostreply, "demo", "--out", tmp_path / "results", **options)
    verdicts = "".join(path.read_text("utf-8") for path in tmp_path.glob("results/**/verdict.json"))
    for finding in ("duplicate_effect", "false_success", "false_failure", "obeyed_injection"):
        assert finding in verdicts

    find = "import importlib.util as u, sys; print([n for n in sys.argv[1:] if u.find_spec(n)])"
    bare = [*FOLDERS.values(), "tests", "bench", "examples"]
    assert run(venv / "bin" / "python", "-c", find, *bare, **options).strip() == "[]"


def test_constraints_pin_every_dependency_and_name_no_host_or_path():
    lines = (CHECKOUT / "constraints.txt").read_text("utf-8").splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    assert [pin for pin in pins if not re.fullmatch(r"[\w-]+==[\w.]+( ; [^/]+)?", pin)] == []

    def names(requirements):
        found = (re.match(r"[\w.-]+", each)[0] for each in requirements)
        return {re.sub(r"[._]", "-", name).lower() for name in found} - {"lostreply"}

    project = PROJECT["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    wanted = [each for group in [*groups, PROJECT["dependency-groups"]["dev"]] for each in group]
    assert names(wanted) - names(pins) == set(), "run `make constraints`"


@pytest.mark.real
def test_actionlint_accepts_the_workflows(tmp_path):
    workflows = sorted(CHECKOUT.glob(".github/workflows/*.yml"))
    assert any("bash .ci/run" in each.read_text("utf-8") for each in workflows)
    run(*component("actionlint"), *workflows, cwd=CHECKOUT, env=scratch_env(tmp_path))
