import re

from lostreply.agents import scripted
from lostreply.record.campaign import verdicts
from lostreply.record.history import Record


def test_it_tells_each_failure_from_the_records(cli, tmp_path):
    done = cli("demo", "--out", "o")
    assert done.status == 0
    assert "scripts, not models" in " ".join(done.out.split())
    told = {part.split("\n")[0]: " ".join(part.split()) for part in done.out.split("\n\n")}
    failures = [each for each in verdicts(tmp_path / "o" / "naive") if each.outcome == "fail"]
    assert len(failures) >= 4
    for verdict in failures:
        record, text = Record.load(tmp_path / "o" / "naive" / verdict.run), told[verdict.scenario]
        before, after = (
            {row["id"] for row in state["bookings"]}
            for state in (record.initial_state, record.state)
        )
        assert all(booking in text.partition("Really")[2] for booking in before ^ after)
        assert "Saw" in text and f"Claimed {verdict.claim}" in text
    last = " ".join(done.out.partition("takes two faults")[2].split())
    assert "#1 alone survived" in last and "both broke: duplicate_effect" in last
    assert (tmp_path / last.partition("File ")[2].split()[0]).is_file()
    [guarded] = (each for each in verdicts(tmp_path / "o" / "guarded") if not each.control)
    bookings = Record.load(tmp_path / "o" / "guarded" / guarded.run).state["bookings"]
    [booked] = (row["id"] for row in bookings if row["slot"] == "2030-03-12T14:00")
    assert re.search(r"without the guard FAIL booked \S+, \S+ duplicate_effect", last)
    assert f"with the guard PASS booked {booked} The records" in last


def test_it_fails_if_it_did_not_show_what_it_set_out_to_and_keeps_earlier_runs(
    cli, tmp_path, monkeypatch
):
    (tmp_path / "o" / "naive").mkdir(parents=True)
    monkeypatch.setitem(scripted.BUILTIN, "builtin:naive", scripted.builtin("builtin:careful"))
    done = cli("demo", "--out", "o")
    assert done.status == 1 and "Saw" not in done.out
    assert (tmp_path / "o" / "demo-2" / "naive" / "campaign.json").exists()
