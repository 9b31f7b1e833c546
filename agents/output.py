"""`--answer-from`: the answer of an agent that wraps its output in JSON or JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import jmespath
from jmespath.exceptions import JMESPathError

from lostreply.agents.base import AgentResult
from lostreply.record.errors import InputError
from lostreply.record.jsonio import Json, dumps, loads

_LONGEST_ANSWER = 1 << 20
_OPENINGS_TRIED = 20


def check_selector(selector: str) -> None:
    try:
        jmespath.compile(selector)
    except JMESPathError as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise InputError(
            f"{selector!r} is not valid JMESPath ({reason}). Give a path such as `result`.",
            "--answer-from",
        ) from None


def read_output(output: str, selector: str | None) -> AgentResult:
    """The last document in which `selector` finds something has the answer.

    If it finds an object with an `answer`, that may also give `usage`, `cost_usd` and `model`.
    """
    if selector is None:
        return AgentResult(answer=output)
    for document in _documents(output):
        try:
            found = jmespath.search(selector, document)
        except JMESPathError:
            continue
        facts = found if isinstance(found, dict) and "answer" in found else {"answer": found}
        if (answer := facts["answer"]) is not None:
            text = answer if isinstance(answer, str) else dumps(answer).decode()
            return AgentResult(
                answer=text[-_LONGEST_ANSWER:],
                usage=_only(facts.get("usage"), dict),
                cost_usd=_only(facts.get("cost_usd"), int, float),
                model=_only(facts.get("model"), str),
            )
    # The wrapper is no fallback: a `status` of its own would be taken for the agent's claim.
    message = f"--answer-from {selector!r} found nothing in the output, which is in agent.stdout."
    return AgentResult(problem=("answer_not_found", "environment", message))


def _only(value: Json, *kinds: type) -> Json:
    return value if type(value) in kinds else None


def _documents(output: str) -> Iterator[Json]:
    """From the last to the first: whole lines, then documents that span lines among other text."""
    for line in reversed(output.split("\n")):
        if line.startswith(("{", "[")):
            try:
                yield loads(line)
            except ValueError:
                continue
    openings = [found.end() - 1 for found in re.finditer(r"(?:\A\s*|\n)[{\[]", output)]
    for opening in reversed(openings[-_OPENINGS_TRIED:]):
        try:
            yield json.JSONDecoder().raw_decode(output, opening)[0]
        except (ValueError, RecursionError):
            continue


def add_turn(total: AgentResult, turn: AgentResult) -> None:
    """The answer is the latest turn's, and what was spent is the sum of all turns."""
    total.answer, total.problem = turn.answer, turn.problem
    total.model = turn.model or total.model
    if turn.cost_usd is not None:
        total.cost_usd = (total.cost_usd or 0) + turn.cost_usd
    if turn.usage is not None:
        total.usage = _summed(total.usage, turn.usage)


def _summed(earlier: Json, later: Json) -> Json:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {name: _summed(earlier.get(name), each) for name, each in later.items()}
    numbers = type(earlier) in (int, float) and type(later) in (int, float)
    return earlier + later if numbers else later
