from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lostreply.record.changes import applied, difference
from lostreply.record.jsonio import canonical, dumps, loads

values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from("ab"),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from("xyz"), inner),
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(values, values)
def test_edits_rebuild_the_new_value_and_leave_the_old_one(old, new):
    kept = canonical(old)
    edits = loads(dumps(difference(old, new)))
    assert canonical(applied(old, edits)) == canonical(new)
    assert canonical(old) == kept


@pytest.mark.parametrize("block", [1, 2, 3])
@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[st.lists(st.sampled_from([0, 1, True, 1.0, 2, 3, None, [1], {"a": 1}]), max_size=30)] * 2)
def test_changes_across_the_ends_of_blocks_are_exact(block, old, new):
    tables = ({str(at): item for at, item in enumerate(side)} for side in (old, new))
    with mock.patch("lostreply.record.changes._BLOCK", block):
        for before, after in ((old, new), tables):
            assert canonical(applied(before, difference(before, after))) == canonical(after)


def test_scattered_changes_to_a_long_list_stay_small():
    old = [{"id": number, "text": "x" * 100} for number in range(5000)]
    new = [{"id": -1}, *old[:2000], {"id": 2000, "text": "y"}, *old[2001:4000], *old[4001:]]
    edits = difference(old, new)
    assert applied(old, edits) == new
    assert len(dumps(edits)) < 200


def test_json_that_orjson_would_spoil_survives():
    raw = b'{"big":123456789012345678901234567890,"lone":"\\ud800"}'
    assert loads(raw) == {"big": 123456789012345678901234567890, "lone": "\ud800"}
    assert dumps(loads(raw)) == raw
