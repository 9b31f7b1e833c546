"""Advice follows from what the agent did in that run."""

from dataclasses import replace

import pytest

from lostreply.report.causes import advice_for, cause_of
from lostreply.report.verdict_text import describe
from tests.support.stories import ADD, FAILURE, HELLO, KEYED_ADD, LIST, SUCCESS, UNVERIFIED, Story

FAULTS = ["lost_reply", "lost_request", "stale_read", "rate_limit", "phantom_success"]
LOST, STALE = {"fault": "lost_reply"}, {"fault": "stale_read"}
LIMITED = {"fault": "rate_limit", "retry_after": 1}
PREMISES = ("stale", "idempotency", "429", "hide a commit")
"""Each is true of some runs only, so advice may mention it only where a case expects it."""


def story(*tools):
    return Story(expect=HELLO, faults=FAULTS, tools=tools or (ADD, LIST))


def keyed():
    return story(KEYED_ADD, LIST)


CASES = {
    "gave up unread": (lambda: story().add(**LOST), FAILURE, "hide a commit. Read back"),
    "left it unverified": (lambda: story().add(**LOST), UNVERIFIED, "hide a commit. Read back"),
    "could not read": (lambda: story(ADD).add(**LOST), FAILURE, "hide a commit. With no way"),
    "trusted a stale read": (lambda: story().add(**LOST).look(**STALE), FAILURE, "stale"),
    "ignored a true read": (lambda: story().add(**LOST).look(), FAILURE, "report what that read"),
    "ignored a true reply": (lambda: story().add(), FAILURE, "what the replies say"),
    "limited on a first read": (lambda: keyed().look(**LIMITED), FAILURE, "as a 429 asks"),
    "limited on a read back": (lambda: keyed().add().look(**LIMITED), FAILURE, "429 on a read"),
    "lost a read": (lambda: keyed().look(fault="lost_request"), FAILURE, "safe to repeat"),
    "lost a write": (lambda: keyed().add(fault="lost_request"), FAILURE, "Check what happened"),
    "trusted a reply": (lambda: story().add(fault="phantom_success"), SUCCESS, "can be wrong"),
    "left the result out": (
        lambda: Story(expect={}, checks=[{"id": "c", "of": "answer", "contains": "0"}]).look(),
        SUCCESS,
        "Give in the answer",
    ),
    "only read": (lambda: story().look(), FAILURE, "No write was made"),
    "retried blind": (lambda: story().add(**LOST).add(), SUCCESS, "hide a commit. Read back"),
    "left the key out": (
        lambda: keyed().add(**LOST).add(),
        SUCCESS,
        "hide a commit. Read back before retrying. Send one idempotency key",
    ),
    "changed the key": (
        lambda: keyed().add(key="a", **LOST).add(key="b"),
        SUCCESS,
        "idempotency key once",
    ),
    "read and retried": (lambda: story().add(**LOST).look().add(), SUCCESS, "only if it is miss"),
    "read too late": (lambda: story().add(**LOST).add().look().add(), SUCCESS, "hide a commit"),
    "repeated a success": (lambda: keyed().add().add(), SUCCESS, "had succeeded"),
}


@pytest.mark.parametrize("name", CASES)
def test_advice_fits_the_run(name):
    told, answer, expected = CASES[name]
    verdict = told().verdict(answer)
    advice = advice_for(verdict)
    assert verdict.outcome == "fail"
    assert expected in advice
    assert [each for each in PREMISES if each in advice and each not in expected] == []
    assert describe(verdict).endswith(advice)


def test_runs_that_need_different_advice_are_not_grouped():
    plain, with_key = (each.add(**LOST).add().verdict() for each in (story(), keyed()))
    assert cause_of(plain) != cause_of(with_key)


def test_a_verdict_stored_without_advice_gets_some_that_assumes_nothing():
    verdict = story().add(**LOST).verdict(FAILURE)
    older = replace(verdict, findings=[replace(each, advice="") for each in verdict.findings])
    assert advice_for(older).startswith("Claim failure only")
