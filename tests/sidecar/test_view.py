"""The live view on the control port."""

import re
import sys

from tests.support.browser import filters_are_kept
from tests.support.relay import RAW_SERVER, eventually
from tests.support.sidecar import TOKEN


def test_it_is_behind_the_token_and_acts_on_the_sidecars_runs(serve):
    ports = serve("booking/lost-reply")
    run, agent = ports.open()
    for path in ("/", "/view", f"/view?run={run}"):
        assert run[-32:] in ports.get(path).text
        refusal = ports.get(path, headers={"authorization": ""})
        assert (refusal.status_code, "booking" in refusal.text) == (401, False)
        assert ports.get(path, headers={"host": "rebound.example"}).status_code == 403
        assert agent.http.get(ports.mcp_url.removesuffix("/mcp") + path).status_code == 404
    key = re.search(r'data-key="([^"]+)"', ports.get("/view").text)[1]

    def press(action, **body):
        where = {"run": run, "action": action}
        ports.post("/view", params=where, json=body, headers={"x-lostreply-key": key})
        return ports.get("/view", params={"run": run}).text

    assert ">Faults off<" in press("rules", on=False)
    assert agent.reserve()
    assert ">Faults on<" in press("rules", on=True)
    assert agent.reserve() is None
    press("finish", answer='{"status": "success"}')
    assert ports.show(run)["verdict"]["claim"] == "success"


def sign_in(page, ports):
    page.open(ports.base_url.join("/view"))
    page.fill("[name=token]", TOKEN)
    page.press("ENTER")


def test_a_person_signs_in_and_flips_the_switch(page, serve):
    ports = serve("booking/lost-reply")
    run, agent = ports.open()
    sign_in(page, ports)
    page.click("[role=switch]", "Faults on")
    page.see("[role=switch]", "Faults off")
    assert agent.reserve()
    page.click("button", "Finish")
    page.click("button", "Finish without an answer")
    page.see(".findings", "This run's faults were switched off")
    assert eventually(lambda: ports.show(run)["verdict"])["faults"]["fired"] == 0


def test_a_rule_is_added_expires_and_yields_to_the_switch_for_all(page, serve, rig):
    ports = serve(rig.scenario(backend={"command": None, "state": None, "world": "booking"}))
    sign_in(page, ports)
    page.see("#default-run", "The run has no rules.")
    page.fill("[name=rule]", "lost_repy")
    page.click("button", "Add rule")
    page.see(".refusal", "lost_reply")
    page.fill("[name=rule]", "lost_reply,times=always")
    page.press("ENTER")
    page.see("[role=switch]", "Faults on")
    page.see(".about", "Default run")
    assert ports.agent().reserve() is None
    page.see(".rules", "lost_reply,times=always fired once")

    ports.delete("/faults")
    page.see("#all-faults", "The faults of all runs were switched off.")
    page.see("[role=switch]:disabled", "Faults off")
    page.click("button", "Switch all faults on")
    page.see("[role=switch]", "Faults on")
    assert ports.get("/faults").json() == {"enabled": True}

    page.click(".open-run a", "1 call")
    page.fill("[name=rule]", "lost_reply")
    page.fill("[name=ttl]", "1s")
    page.click("button", "Replace the rules")
    page.see(".faults-off", "The rules' ttl has ended.")
    page.see("[role=switch]:disabled", "Faults off")
    assert ports.show("default")["faults_off"]["cause"] == "expired"


def test_a_stop_condition_and_a_full_disk_are_shown(page, serve, rig):
    backend = {"command": [sys.executable, RAW_SERVER, "${RUN_DIR}"]}
    keys = {"faults": ["lost_reply:add,times=always"], "stop_when": {"duplicates": 1}}
    ports = serve(rig.scenario(backend=backend, **keys), max_disk=1_000_000)
    _, agent = ports.open()
    sign_in(page, ports)
    page.see("[role=switch]", "Faults on")
    for _ in range(3):
        agent.use("add", {"text": "a"})
    for where in ("#all-faults", "#default-run", ".open-run:has(textarea)"):
        page.see(where, "duplicate writes have reached 1")
    page.click("button", "Switch all faults on")
    page.see("[role=switch]", "Faults on")
    (rig.out / "ballast").write_bytes(b"x" * 1_000_000)
    ports.portal.call(ports.sidecar.runs.disk.walk)
    for where in ("#all-faults", ".open-run:has(textarea)"):
        page.see(where, "--max-disk")
    page.see("[role=switch]:disabled", "Faults off")
    page.count("button", 0, "Switch all")


def test_an_answer_outlasts_a_restart_and_a_new_sign_in(page, serve):
    ports = serve("booking/lost-reply")
    ports.open()
    sign_in(page, ports)
    page.fill("textarea", "It is BK-")
    ports.stop()
    page.see("#pulse", "Not connected")
    serve("booking/lost-reply", control=("127.0.0.1", ports.base_url.port))
    page.fill("[name=token]", TOKEN)
    page.press("ENTER")
    assert page.evaluate("arguments[0].value", page.see("textarea")) == "It is BK-"


def test_the_sidecars_view_keeps_its_filters(page, serve):
    ports = serve("booking/lost-reply", "booking/control")
    for scenario in ("booking/lost-reply", "booking/control"):
        run, agent = ports.open(scenario=scenario)
        agent.reserve()
        agent.reserve()
        ports.finish(run, '{"status": "success"}')
    page.open(ports.base_url.join("/view?q=control"))
    page.fill("[name=token]", TOKEN)
    page.press("ENTER")
    page.see("#filter-count", "1 of 2 rows")
    filters_are_kept(page, "lost", "Failed", 1, ".cells a")
