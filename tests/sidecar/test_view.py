"""The live view on the control port."""

import re

from tests.support.browser import filters_are_kept
from tests.support.relay import eventually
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


def test_a_person_signs_in_and_flips_the_switch(page, serve):
    ports = serve("booking/lost-reply")
    run, agent = ports.open()
    page.open(ports.base_url.join("/view"))
    page.fill("[name=token]", TOKEN)
    page.press("ENTER")
    page.click("[role=switch]", "Faults on")
    page.see("[role=switch]", "Faults off")
    assert agent.reserve()
    page.click("button", "Finish")
    assert eventually(lambda: ports.show(run)["verdict"])["faults"]["fired"] == 0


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
