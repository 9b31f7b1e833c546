"""The official suite, directly and through the proxy, compared check by check."""

import functools
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.conformance.suite import BAD, Check, lost, passed_scenarios, run_suite, scored_scenarios
from tests.support.install import CHECKOUT

FIXTURE = [sys.executable, "-m", "tests.conformance.fixture"]
REVISIONS = ["2025-11-25", "2026-07-28"]


@contextmanager
def running(argv, **options):
    with subprocess.Popen(argv, cwd=CHECKOUT, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def proxy(out, *backend):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
    serve = [sys.executable, "-m", "lostreply", "serve", "--out", out, "--http", str(address[1])]
    with running([*serve, *backend]) as process:
        while True:
            assert process.poll() is None, "the proxy did not start"
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{address[1]}/mcp"
        assert process.poll() is None, "the proxy died"


@pytest.fixture(scope="module")
def fixture_url():
    with running([*FIXTURE, "--http"], stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield process.stdout.readline().strip()


@pytest.fixture(scope="module")
def direct(fixture_url, tmp_path_factory):
    @functools.cache
    def checks(revision):
        return run_suite(fixture_url, revision, tmp_path_factory.mktemp("direct"))

    return checks


def documented_losses(revision):
    page = (CHECKOUT / "docs/explanation/conformance.md").read_text("utf-8")
    return set(re.findall(rf"^\| {revision} \| `(.+?)` \| `(.+?)` \|", page, re.MULTILINE))


@pytest.mark.real
@pytest.mark.parametrize("revision", REVISIONS)
def test_the_fixture_passes_every_scored_scenario(direct, revision):
    assert set(scored_scenarios(revision)) - passed_scenarios(direct(revision)) == set()


@pytest.mark.real
@pytest.mark.parametrize("revision", REVISIONS)
def test_http_to_http_loses_no_check(direct, fixture_url, revision, tmp_path):
    with proxy(tmp_path / "runs", "--url", fixture_url) as url:
        proxied = run_suite(url, revision, tmp_path)
    assert lost(direct(revision), proxied) == {}
    assert list(tmp_path.glob("runs/*/record.jsonl"))


@pytest.mark.real
@pytest.mark.parametrize("revision", REVISIONS)
def test_http_to_stdio_loses_only_what_the_docs_list(direct, revision, tmp_path):
    with proxy(tmp_path / "runs", "--", *FIXTURE) as url:
        bridged = run_suite(url, revision, tmp_path)
    losses = lost(direct(revision), bridged)
    report = "\n".join(f"{key}: {said}" for key, said in losses.items())
    assert set(losses) == documented_losses(revision), report
    assert not [said for said in losses.values() if said.startswith(BAD)], report
    assert set(scored_scenarios(revision)) - passed_scenarios(bridged) == set()


@pytest.mark.parametrize(
    ("before", "after", "is_lost"),
    [
        (["SUCCESS"], ["SUCCESS"], False),
        (["FAILURE"], ["SUCCESS"], False),
        (["FAILURE"], ["FAILURE"], False),
        (["SUCCESS"], ["SKIPPED"], True),
        (["SUCCESS"], [], True),
        (["SUCCESS", "SUCCESS"], ["SUCCESS"], True),
        ([], ["WARNING"], True),
    ],
)
def test_a_check_is_lost_if_it_goes_worse_in_any_way(before, after, is_lost):
    direct, proxied = ([Check("s", "c", each, "") for each in side] for side in (before, after))
    assert list(lost(direct, proxied)) == ([("s", "c")] if is_lost else [])
