import re
import shutil

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from lostreply.proxy.fronts.http.server import listening
from lostreply.record.campaign import CAMPAIGN_FILE
from lostreply.record.exploration import EXPLORATION_FILE
from lostreply.record.ledger import LEDGER_FILE
from lostreply.report import live_stamp
from lostreply.report.live import LiveView
from lostreply.view_server import serve_view
from tests.support.stories import HELLO, Story

BEARER = {"authorization": "Bearer secret"}


@pytest.fixture
async def mounted(tmp_path):
    """As a sidecar has it: a client, and the calls that reached the callbacks."""
    Story(expect=HELLO, faults=["lost_reply"]).add(fault="lost_reply").save(tmp_path / "r1")
    done = []

    async def note(folder, value):
        done.append((folder.name, value))

    view = LiveView(tmp_path, finish=note, switch_rules=note, token="secret")
    async with (
        listening(Starlette(routes=[Mount("/view", view)])) as base,
        httpx2.AsyncClient(base_url=f"{base}/view/", trust_env=False, timeout=60) as client,
    ):
        yield client, done


def attribute(page, name):
    return re.search(f'data-{name}="([^"]+)"', page.text)[1]


async def test_nothing_is_shown_without_the_token(mounted):
    client, _ = mounted
    for refused in (
        await client.get("?run=r1"),
        await client.get("", headers={"authorization": "Bearer wrong"}),
        await client.post("", data={"token": "wrong"}),
    ):
        assert refused.status_code == 401
        assert "add_note" not in refused.text and "data-key=" not in refused.text
    signed = await client.post("?run=r1", data={"token": "secret"}, follow_redirects=True)
    assert "add_note" in signed.text
    assert "secret" not in client.cookies.values()


async def test_only_the_views_own_page_can_act(mounted):
    client, done = mounted
    page = await client.get("", headers=BEARER)
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    key = BEARER | {"x-lostreply-key": attribute(page, "key")}
    for headers in (
        BEARER,
        key | {"origin": "http://127.0.0.1:1"},
        key | {"origin": "null"},
        key | {"sec-fetch-site": "same-site"},
    ):
        forged = await client.post("?run=r1&action=finish", json={}, headers=headers)
        assert forged.status_code == 403
    await client.get("?run=r1&action=finish", headers=key)
    assert done == []
    await client.post("?run=r1&action=rules", json={"on": False}, headers=key)
    await client.post("?run=r1&action=finish", json={"answer": "Done."}, headers=key)
    assert done == [("r1", False), ("r1", "Done.")]


async def test_the_view_checks_host_and_origin_and_keeps_to_its_folder(tmp_path):
    outside = Story(expect=HELLO, id="private").add().end().save(tmp_path / "outside")
    root = Story(expect=HELLO).add().end().save(tmp_path / "root" / "inside").parent
    (root / "link").symlink_to(outside)
    (root / "file").mkdir()
    (root / "file" / "record.jsonl").symlink_to(outside / "record.jsonl")
    async with serve_view(root) as url, httpx2.AsyncClient(trust_env=False, timeout=60) as client:
        assert "add_note" in (await client.get(f"{url}?run=inside")).text
        assert "private" not in (await client.get(url)).text
        for name in ("../outside", outside, "link", "file", "..%2Foutside", "%00", "x" * 5000):
            assert (await client.get(f"{url}?run={name}")).status_code == 404
        assert (await client.get(f"{url}inside/record.jsonl")).status_code == 404
        for header in ({"host": "evil.invalid"}, {"origin": "http://evil.invalid"}):
            assert (await client.get(url, headers=header)).status_code == 403


@pytest.mark.parametrize("name", [CAMPAIGN_FILE, LEDGER_FILE, EXPLORATION_FILE])
async def test_a_file_about_many_runs_cannot_link_out_either(name, both, tmp_path):
    root = shutil.copytree(both / "naive", tmp_path / "root" / "naive").parent
    (root / "naive" / name).unlink(missing_ok=True)
    (root / "naive" / name).symlink_to(both / "careful" / name)
    async with serve_view(root) as url, httpx2.AsyncClient(trust_env=False, timeout=60) as client:
        page = await client.get(url)
    assert page.status_code == 409
    assert "links out" in page.text and "careful" not in page.text


def test_a_stamp_ends_with_the_rules_ttl(monkeypatch):
    stamp = live_stamp.stamp("files", 100, [None, 50, 200])
    for at, holds in ((199, True), (200, False)):
        monkeypatch.setattr(live_stamp, "now", lambda at=at: at)
        assert live_stamp.holds(stamp, "files") is holds
        assert not live_stamp.holds(stamp, "others")
