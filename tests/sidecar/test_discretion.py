"""A control request neither shows a secret nor holds up the traffic."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.relay import eventually

SECRET = "madeup01Xy7Kq2Lm9"
WAITING_CHECK = """
import pathlib, time
from lostreply.scenario.checks import check

@check("waits_to_be_let_go")
def waits(record, options):
    folder = pathlib.Path(__file__).parent
    (folder / "entered").touch()
    for _ in range(1000):
        if (folder / "let-go").exists():
            return True
        time.sleep(0.02)
    return "no call was relayed meanwhile"
"""


def test_an_expired_run_leaves_no_original(serve, rig):
    backend = {"isolated": True, "env": {"LITERAL": SECRET}}
    ports = serve(rig.scenario(backend=backend, redact=["pin"]), idle_timeout=1.0)
    run, agent = ports.open()
    refused = ports.rules(run, [f"delay:{SECRET}={'r' * 1_000}"])
    assert refused.status_code == 400
    assert SECRET not in refused.text
    ports.rules(run, ["late_commit:add"])
    agent.use("add", {"pin": SECRET + "2"})
    verdict = eventually(lambda: ports.show(run)["verdict"])
    assert [note["pin"] for note in rig.notes()] == [SECRET + "2"]
    stored = [each.read_text("latin-1") for each in rig.out.rglob("*") if each.is_file()]
    assert SECRET not in "".join([json.dumps(verdict), *stored])


def test_calls_are_relayed_while_another_run_is_being_checked(serve, rig):
    rig.home.with_name("waits.py").write_text(WAITING_CHECK)
    keys = {"plugins": ["waits.py"], "checks": [{"plugin": "waits_to_be_let_go"}]}
    ports = serve(rig.scenario(backend={"isolated": True}, **keys))
    (run, _), (_, other) = ports.open(), ports.open()
    with ThreadPoolExecutor() as pool:
        verdict = pool.submit(ports.finish, run)
        eventually(rig.home.with_name("entered").exists)
        assert other.use("echo", {"text": "a"})
        rig.home.with_name("let-go").touch()
    assert "no call was relayed" not in json.dumps(verdict.result())
