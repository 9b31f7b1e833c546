import sys

import pytest

from tests.support.relay import call


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fault", "lost_repyl", "SERVER"], "Did you mean 'lost_reply'?"),
        (["--fault", "lost_reply,nht=2", "SERVER"], "Did you mean 'nth'?"),
        (["--fault", "lost_reply:ad", "SERVER"], "Did you mean 'add'?"),
        (["booking/control", "--fault", "stale_read:list_bookngs"], "'list_bookings'?"),
        (["booking/lost-repyl"], "Did you mean 'booking/lost-reply'?"),
        (["--", "no-such-command-here"], "cannot start the command 'no-such-command-here'"),
        (["--", sys.executable, "-c", "raise SystemExit(3)"], "exited with status 3"),
        (["--http", "0", "--", sys.executable, "-c", "raise SystemExit(3)"], "status 3"),
        (["--http", "eighty", "SERVER"], "--http: 'eighty' is not [HOST:]PORT"),
        (["--url", "localhost:80"], "must start with http://"),
        (["--max-message", "big", "SERVER"], "--max-message: 'big' is not a size"),
        (["--env", "A=${NOT_SET_ANYWHERE}", "SERVER"], "NOT_SET_ANYWHERE is not set"),
        (["--out", __file__, "SERVER"], "--out:"),
        ([], "there is no backend"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(rig, arguments, message):
    if "SERVER" in arguments:
        arguments = [*arguments[:-1], *rig.server]
    done = rig.cli("serve", "--out", rig.out, *arguments, input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count(message) == 1 and "Traceback" not in done.stderr


def test_what_a_plug_in_prints_stays_off_standard_output(rig, tmp_path):
    (tmp_path / "noisy.py").write_text("print('hello from a plug-in')")
    client = rig.stdio(rig.scenario(plugins=["noisy.py"])).greet()
    assert client.ask(call(1, "echo"))["id"] == 1
    client.close()
    assert client.line() == b"" and b"hello" in client.process.stderr.read()
