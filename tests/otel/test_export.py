import shutil

import pytest
from click.testing import CliRunner

from lostreply.cli.commands.export import command
from lostreply.record.errors import InputError
from lostreply.scenario.loading import load
from tests.support.collector import ordered, spans_in_json
from tests.support.runs import new_run


@pytest.fixture
async def folder(rig):
    run = new_run(load(str(rig.scenario())), rig.out)
    await run.start()
    async with run.client() as client:
        await client.call("add", {"text": "PRIVATE"})
        for _ in range(70):  # More spans than fit one batch.
            await client.call("notes", {})
    await run.finish()
    return run.folder


def export(*arguments, **env):
    return CliRunner().invoke(command, list(map(str, arguments)), env=env, catch_exceptions=False)


def test_it_sends_what_it_writes(folder, collector, tmp_path):
    sent = export(folder, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert (sent.exit_code, sent.stderr) == (0, "Sent 146 spans from 1 run(s).\n")
    assert export(folder.parent, "--output", tmp_path / "t.json").exit_code == 0
    text = (tmp_path / "t.json").read_text("utf-8")
    assert ordered(spans_in_json(text)) == collector.spans()
    assert "PRIVATE" not in text
    assert "PRIVATE" in export(folder, "--output", "-", "--content").stdout


def test_a_crashed_run_is_cut_off_and_a_broken_one_stops_no_other(folder):
    record = folder / "record.jsonl"
    whole = record.read_bytes()
    record.write_bytes(whole[: whole.index(b'{"event":"execute"') + 20])
    shutil.copytree(folder, folder.with_name("0-broken"))
    (folder.with_name("0-broken") / record.name).write_text("{}")
    done = export(folder.parent, "--output", "-")
    assert done.exit_code == 2
    assert "0-broken" in done.stderr
    run, *calls = ordered(spans_in_json(done.stdout))
    assert run["attributes"]["lostreply.end"] == "open"
    assert [span["error"] for span in calls] == ["unanswered"] * 2


def test_each_refusal_says_what_to_do(folder, collector, tmp_path):
    def refusal(*arguments, **env):
        with pytest.raises(InputError) as raised:
            export(*arguments, **env)
        return str(raised.value)

    on = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    record = (folder / "record.jsonl").read_bytes()
    assert "Set OTEL_EXPORTER_OTLP_ENDPOINT" in refusal(folder)
    assert "OTEL_SDK_DISABLED turns" in refusal(folder, **on, OTEL_SDK_DISABLED="true")
    assert "no runs here" in refusal(tmp_path / "server", **on)
    assert "cannot write" in refusal(folder, "--output", tmp_path / "no" / "t.json")
    assert "own file" in refusal(folder, "--output", folder / "record.jsonl")
    assert (folder / "record.jsonl").read_bytes() == record
    collector.status = 401
    assert "401" in refusal(folder, **on)
    assert "key 12" not in refusal(folder, **on, OTEL_EXPORTER_OTLP_HEADERS="key 1234")
