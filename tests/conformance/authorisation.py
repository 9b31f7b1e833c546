"""Runs the suite's client authorisation scenarios, which take too long for CI.

python -m tests.conformance.authorisation [SCENARIO...]
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conformance.suite import scored_scenarios
from tests.support.components import component, scratch_env
from tests.support.install import CHECKOUT

REVISION = "2026-07-28"
UNSCORED = ["auth/client-credentials-basic"]
CLIENT = shlex.join([sys.executable, "-m", "tests.conformance.oauth_client"])


def passes(scenario):
    argv = [*component("conformance"), "client", "--command", CLIENT, "--scenario", scenario]
    argv += [] if scenario in UNSCORED else ["--spec-version", REVISION]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*argv, "--timeout", "120000"],
            cwd=CHECKOUT,
            env=scratch_env(Path(folder)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
    totals = [line for line in done.stdout.splitlines() if line.startswith("Passed:")]
    passed = done.returncode == 0 and bool(totals)
    print(scenario, *(totals if passed else ["FAILED\n", done.stdout]), flush=True)
    return passed


if __name__ == "__main__":
    scored = [each for each in scored_scenarios(REVISION, "client") if each.startswith("auth/")]
    results = [passes(each) for each in sys.argv[1:] or [*scored, *UNSCORED]]
    print(f"{sum(results)} of {len(results)} scenarios pass")
    sys.exit(not all(results))
