"""Runs the official conformance suite against a URL and reads its checks."""

import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.components import component, scratch_env

BAD = ("FAILURE", "WARNING")


@dataclass(frozen=True)
class Check:
    scenario: str
    id: str
    status: str
    message: str


def scored_scenarios(revision, side="server"):
    package = Path(component("conformance")[-1]).resolve().parents[1]
    return YAML(typ="safe").load(package / "requirements" / f"{revision}.yaml")[side]


def run_suite(url, revision, folder):
    out = folder / "checks"
    argv = [*component("conformance"), "server", "--url", url, "--requirements", revision]
    done = subprocess.run(
        [*argv, "--output-dir", out], env=scratch_env(folder), capture_output=True, encoding="utf-8"
    )
    checks = [
        Check(
            re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1],
            check["id"],
            check["status"],
            check.get("errorMessage", ""),
        )
        for path in sorted(out.glob("*/checks.json"))
        for check in json.loads(path.read_text("utf-8"))
    ]
    assert checks, done.stdout + done.stderr
    return checks


def passed_scenarios(checks):
    def having(*statuses):
        return {check.scenario for check in checks if check.status in statuses}

    return having("SUCCESS") - having("FAILURE")


def lost(direct, proxied):
    """The checks that went worse through the proxy, as {(scenario, id): what the suite said}.

    Counted, since one id may be checked several times in a scenario.
    """

    def count(checks, *statuses):
        return Counter((each.scenario, each.id) for each in checks if each.status in statuses)

    worse = count(direct, "SUCCESS") - count(proxied, "SUCCESS")
    worse += count(proxied, *BAD) - count(direct, *BAD)
    said = {
        (each.scenario, each.id): f"{each.status} {each.message}"
        for each in proxied
        if each.status != "SUCCESS"
    }
    return {key: said.get(key, "not reached") for key in worse}
