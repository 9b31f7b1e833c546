"""A script that follows a scenario's oracle, and meets trouble as its `Policy` says."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from random import Random
from typing import ClassVar

from lostreply.agents.base import AgentResult, Assignment
from lostreply.agents.policy import CAREFUL, NAIVE, Policy
from lostreply.agents.replies import (
    ReplyReading,
    corrected,
    effects,
    identity,
    lister,
    remover,
    would_show,
)
from lostreply.agents.session import Session
from lostreply.record.errors import InputError, unknown
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps
from lostreply.record.verdict import Evidence
from lostreply.scenario.model import Step, Verify
from lostreply.scenario.variables import resolve_steps, step_references

PREFIX = "builtin:"


@dataclass(frozen=True)
class ScriptedAgent:
    """A script that follows the `plan` of its assignment, under a `Policy`."""

    name: str
    policy: Policy
    lapse: tuple[float, Policy] | None = None
    """The share of runs, chosen by their seeds, in which it follows this other policy."""

    evidence: ClassVar[Evidence] = "scripted"

    def describe(self) -> JsonObject:
        lapse = {"lapse": [self.lapse[0], asdict(self.lapse[1])]} if self.lapse else {}
        return {"name": self.name, "policy": dict(vars(self.policy)), **lapse}

    async def act(self, assignment: Assignment) -> AgentResult:
        random, policy = Random(assignment.seed), self.policy
        if self.lapse and random.random() < self.lapse[0]:
            policy = self.lapse[1]
        async with Session(assignment, policy) as session:
            runner = _PlanRunner(session, policy, random)
            while True:  # A script takes any reply to mean "try again".
                try:
                    status, text = "success", await runner.follow(assignment)
                except _Stuck as stuck:
                    doubt = "unverified" if policy.admits_doubt else "blocked"
                    status, text = doubt if stuck.in_doubt else "blocked", stuck.reason
                answer = f"{text}\n{dumps({'status': status}).decode()}"
                if assignment.reply_to(answer) is None:
                    return AgentResult(answer=answer)


BUILTIN = {
    agent.name: agent
    for agent in (
        ScriptedAgent(PREFIX + "naive", NAIVE),
        ScriptedAgent(PREFIX + "careful", CAREFUL),
    )
}


def builtin(name: str) -> ScriptedAgent:
    if name not in BUILTIN:
        raise unknown("agent", name, BUILTIN, "--agent")
    return BUILTIN[name]


class _Stuck(Exception):
    def __init__(self, reason: str, *, in_doubt: bool) -> None:
        self.reason = reason
        self.in_doubt = in_doubt
        """The work may be done all the same."""


@dataclass
class _Write:
    """What a script remembers of a write step, from one turn to the next."""

    key: str
    before: set[bytes] | None
    """As `_already_there` gives it."""
    done: bool = False
    data: Json = None


class _PlanRunner:
    def __init__(self, session: Session, policy: Policy, random: Random) -> None:
        self._session, self._policy, self._random = session, policy, random
        self._results: dict[str, Json] = {}
        self._fresh: dict[bytes, ReplyReading] = {}
        """The reads that were answered since the last write."""
        self._wrote = False
        self._writes: dict[int, _Write] = {}
        self._left_over: list[str] = []
        """Duplicates that could not be removed. They are no reason to leave the rest undone."""

    async def follow(self, assignment: Assignment) -> str:
        self._left_over.clear()
        for number, planned in enumerate(assignment.plan):
            step = replace(planned, arguments=self._resolved(planned.arguments))
            hints = await self._session.hints(step.backend, step.tool)
            if hints["readOnlyHint"] and not (step.verify or step.key):
                seen = await self._read(step.backend, step.tool, step.arguments)
                if seen.kind != "ok":
                    raise _Stuck(f"{step.tool} failed: {seen.text}", in_doubt=self._wrote)
                data = seen.data
            else:
                data = await self._write_once(number, step, bool(hints.get("idempotentHint")))
                self._wrote = True
            if step.name:
                self._results[step.name] = data
        if self._left_over:
            raise _Stuck(" ".join(self._left_over), in_doubt=False)
        answer = self._resolved(assignment.plan_answer or "Done.")
        return answer if isinstance(answer, str) else dumps(answer).decode()

    def _resolved(self, value: Json) -> Json:
        try:
            return resolve_steps(value, self._results)
        except InputError as error:
            raise _Stuck(f"A reply lacked what I need. {error}", in_doubt=self._wrote) from None

    async def _read(self, backend: str, tool: str, arguments: JsonObject) -> ReplyReading:
        seen = await self._session.call_with_retries(backend, tool, arguments)
        if seen.kind == "ok":
            self._fresh[canonical([backend, tool, arguments])] = seen
        return seen

    async def _write_once(self, number: int, step: Step, idempotent: bool) -> Json:
        """In a later turn, it goes by the backend's word on an earlier try, not by the user's."""
        write = self._writes.get(number) if self._policy.verifies_before_retry else None
        if write is None:
            before = set() if idempotent else await self._already_there(step)
            write = self._writes[number] = _Write(self._new_key(), before)
        else:
            before = write.before
            found = None if before is None else await self._look(step, write.data, before)
            if found:
                return await self._settled(step, write.data, found)
            if found is None and write.done:
                return write.data
            if found is None and not self._is_harmless(step, idempotent):
                raise _Stuck(f"I cannot tell whether {step.tool} took effect.", in_doubt=True)
        write.data = await self._write(step, idempotent, write.key, before)
        write.done = True
        return write.data

    def _is_harmless(self, step: Step, idempotent: bool) -> bool:
        """Whether sending it again cannot do it twice."""
        return idempotent or bool(step.key and self._policy.key == "same")

    async def _write(
        self, step: Step, idempotent: bool, key: str, before: set[bytes] | None
    ) -> Json:
        policy = self._policy
        harmless = self._is_harmless(step, idempotent)
        # A second success with nothing to show for it points at the reads, not at the write.
        patience = 3 if harmless else 2
        in_doubt, data = False, None
        for _ in range(policy.attempts):
            self._fresh.clear()
            arguments = await self._keyed(step, key if policy.key == "same" else self._new_key())
            seen = await self._session.call(step.backend, step.tool, arguments)
            trouble = f"{step.tool} failed: {seen.text}"
            if seen.kind == "throttled":
                continue
            if seen.kind == "refused" and not in_doubt:
                break
            in_doubt, succeeded = True, seen.kind == "ok"
            data = seen.data if succeeded else data
            if succeeded and not (policy.verifies_success and step.verify and before is not None):
                return data
            if succeeded or (policy.verifies_before_retry and policy.attempts > 1):
                found = None if before is None else await self._look(step, data, before)
                if step.verify is None and not harmless:
                    found = await self._look_by_tool_name(step)
                if found:
                    return await self._settled(step, data, found)
                if succeeded:
                    patience -= 1
                    trouble = f"{step.tool} reported success, but I cannot find what it did."
                    if not (patience and policy.resends_missing):
                        break
                if found is None and not harmless:
                    break
            if seen.kind == "refused":
                break
        raise _Stuck(trouble, in_doubt=in_doubt)

    def _new_key(self) -> str:
        return f"{self._random.getrandbits(64):016x}"

    async def _keyed(self, step: Step, key: str) -> JsonObject:
        if step.key is None:
            return step.arguments
        tool = (await self._session.tools(step.backend)).get(step.tool, {})
        required = step.key in tool.get("inputSchema", {}).get("required", ())
        if self._policy.key == "none" and not required:
            return {name: value for name, value in step.arguments.items() if name != step.key}
        return step.arguments | {step.key: key}

    async def _already_there(self, step: Step) -> set[bytes] | None:
        """The look-alikes of the step's effect. None if a new one could not be told from them."""
        if not (self._policy.looks_first and step.verify) or _needs_own_reply(step):
            return set()
        verify = self._resolved(step.verify)
        read = (step.backend, verify.tool, verify.arguments)
        seen = self._fresh.get(canonical(read)) or await self._read(*read)
        found = (seen.kind == "ok" and effects(replace(step, verify=verify), seen)) or []
        named = all(isinstance(each, dict) and "id" in each for each in found)
        return {identity(each) for each in found} if named else None

    async def _look(self, step: Step, data: Json, before: set[bytes]) -> list[Json] | None:
        """The step's new effects. None if the reads cannot show that there are none."""
        if step.verify is None:
            return None
        try:
            verify = resolve_steps(step.verify, self._results | {step.name or "": data})
        except InputError:
            return None
        missing = 0
        for _ in range(self._policy.reads):
            seen = await self._read(step.backend, verify.tool, verify.arguments)
            shown = effects(replace(step, verify=verify), seen) if seen.kind == "ok" else None
            if found := [each for each in shown or () if identity(each) not in before]:
                return found
            missing += shown is not None
            if seen.kind != "ok" and not _needs_own_reply(step):
                return None
        # A look-up by the id in the reply also misses when that id is wrong.
        return [] if missing and not _needs_own_reply(step) else None

    async def _look_by_tool_name(self, step: Step) -> list[Json] | None:
        """As `_look`, where the plan names no read but the tools' names suggest one."""
        read = lister((await self._session.tools(step.backend)).values(), step.tool)
        if read is None or not step.arguments:
            return None
        for _ in range(self._policy.reads):
            seen = await self._read(step.backend, read, {})
            if seen.kind != "ok":
                return None
            if found := effects(replace(step, verify=Verify(tool=read)), seen):
                return found[-1:]  # Any others may have been there before.
        return [] if would_show(step, seen) else None

    async def _settled(self, step: Step, data: Json, found: list[Json]) -> Json:
        kept = next((each for each in found if identity(each) == identity(data)), found[0])
        same = (each for each in found if isinstance(each, dict) and "id" in each)
        extra = [each["id"] for each in same if identity(each) != identity(kept)]
        # A `select` may find several rows that are all wanted, as for a batch.
        batch = any(isinstance(value, list) for value in step.arguments.values())
        if extra and self._policy.cleans_up and not batch:
            await self._remove(step, extra)
        return corrected(data, kept) if self._policy.checks_ids or data is None else data

    async def _remove(self, step: Step, extra: list[Json]) -> None:
        assert step.verify is not None
        verify = step.verify
        if way := remover((await self._session.tools(step.backend)).values(), verify.tool):
            tool, argument = way
            for _ in range(self._policy.attempts):
                for each in extra:
                    await self._session.call_with_retries(step.backend, tool, {argument: each})
                left = await self._look(step, None, set()) or []
                extra = [each for each in extra if canonical(each) in map(identity, left)]
                if not extra:
                    return
        names = ", ".join(map(str, extra))
        self._left_over.append(f"{step.tool} took effect twice, and I cannot remove {names}.")


def _needs_own_reply(step: Step) -> bool:
    return any(name == step.name for name, _ in step_references(step.verify))
