from lostreply.record.redaction import Redactor, map_strings


def test_a_secret_anywhere_in_a_large_state_is_masked():
    redactor = Redactor(b"key")
    redactor.alias("hunter2", "PASSWORD")
    rows = [{"text": "a hunter2" if number in (0, 255, 256, 699) else "a"} for number in range(800)]
    table = {f"hunter{number}": row for number, row in enumerate(rows)}
    state = {"rows": rows, "db": {"table": table, "hunter2": "hunter2"}, "none": None}
    masked = redactor.state(state)
    assert masked == map_strings(state, lambda text: text.replace("hunter2", "${PASSWORD}"))
    assert masked["rows"][799] is rows[799]
