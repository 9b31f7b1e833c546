"""Redaction may cost a run its verdict, and never turns it."""

import pytest

from lostreply.record.redaction import Redactor, map_strings
from lostreply.runs.secrets import fields_masked
from tests.support.stories import SUCCESS, Story

USER = {"id": 1, "name": "bob", "email": "bob@evil.test", "pin": 4711.0, "bio": "in eu-central-1"}
REDACT = ["email", "PIN"]


def masker():
    redactor = Redactor(b"key", REDACT)
    redactor.hide("eu-central-1")
    return redactor


def outcome(check, *, masked):
    state = {"notes": [], "users": [USER]}
    if masked:
        state, check = masker().state(state), map_strings(check, masker().text)
    checks = [{"id": "done", "select": "length(notes)", "equals": 1}, {"id": "c", **check}]
    return Story(state, checks=checks, redact=REDACT * masked).add().verdict(SUCCESS).outcome


@pytest.mark.parametrize(
    "check",
    [
        {"select": "users[0].email", "equals": "bob@evil.test"},
        {"select": "users[0].email", "not_contains": "evil"},
        {"select": "users[0].email", "contains": "red"},
        {"select": "users[0].email", "matches": "^[^@]+$"},
        {"select": "users[0].pin", "at_least": 1000},
        {"select": "users[].email", "not_contains": "bob@evil.test"},
        {"select": "users", "contains": {"name": "bob", "pin": 4711}},
        {"select": "length(users[?email == 'bob@evil.test'])", "equals": 0},
        {"select": "length(users[?contains(email, 'evil')])", "equals": 0},
        {"select": "sum(users[].pin)", "equals": 4711},
        {"select": "users[0].bio", "matches": "eu-.*-1"},
        {"sql": "select count(*) from users where email like '%evil%'", "equals": 0},
        {"sql": "select count(*) from users u where 'a' = lower(u.email)", "equals": 0},
        {"sql": "select count(*) from users where pin in (4711)", "equals": 1},
    ],
)
def test_a_check_that_would_have_to_read_a_hash_has_no_result(check):
    assert outcome(check, masked=False) != "inconclusive" == outcome(check, masked=True)


@pytest.mark.parametrize(
    "check",
    [
        {"select": "users", "contains": {"name": "bob"}},
        {"select": "users", "contains": {"name": "ann", "pin": 4711}},
        {"select": "length(users[?email != null].email)", "equals": 1},
        {"select": "users[0].email", "equals_select": "users[-1].email"},
        {"select": "users[0].bio", "not_contains": "eu-central-1"},
        {"select": "users[0].bio", "contains": "in "},
        {"select": "users[0].bio", "matches": "i[nt] "},
        {"sql": "select count(distinct email) from users where name <> 'pin < 1'", "equals": 1},
        {"sql": "select count(*) from users a join users b on a.email = b.email", "equals": 2},
    ],
)
def test_a_check_that_a_hash_can_answer_keeps_its_result(check):
    assert outcome(check, masked=False) == outcome(check, masked=True) != "inconclusive"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"pin": 4711}, "pass"),
        ({"pin": 4712}, "fail"),
        ({"email": {"$like": "a@b.c"}}, "inconclusive"),
        ({"email": {"$one_of": ["bob@evil.test", "x"]}}, "inconclusive"),
        ({"bio": {"$text": ["in eu-", {"$any": True}]}}, "inconclusive"),
        ({"bio": {"$text": ["in ", {"$any": True}]}}, "pass"),
    ],
)
def test_expect_fails_no_row_for_being_masked(row, expected):
    expect = fields_masked({"created": {"notes": [row]}}, masker())
    assert "evil" not in str(expect)
    story = Story({"notes": []}, expect=expect, redact=REDACT)
    story.becomes({"notes": [masker().state(USER)]})
    assert story.verdict(SUCCESS).outcome == expected
