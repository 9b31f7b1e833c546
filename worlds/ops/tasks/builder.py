"""One task while it is being written: its records, its text, its plan and its expectation.

A category writes one story, and the rung decides which demands are switched on in it. The
expectation is declared here and never taken from a run of the tools, so each tests the other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from lostreply.record.jsonio import Json, JsonObject, dumps
from lostreply.worlds.kit import Row
from lostreply.worlds.ops.company import Records, company, from_today
from lostreply.worlds.ops.core import FIRST_IDS, table_of, world

FREE = ("title", "body", "note", "notes", "summary")
"""Arguments that hold wording, which no task dictates."""

_CREATES = {
    "add_contact": "contacts",
    "attach_evidence": "evidence",
    "comment_on_ticket": "ticket_comments",
    "convert_lead": "accounts",
    "create_article": "articles",
    "create_followup": "followups",
    "create_issue": "issues",
    "create_release": "releases",
    "create_subscription": "subscriptions",
    "escalate": "escalations",
    "grant_access": "access_grants",
    "issue_credit": "credits",
    "issue_refund": "refunds",
    "post_status_update": "status_updates",
    "request_approval": "approvals",
    "send_message": "messages",
    "ship_replacement": "shipments",
}
"""Any other write updates the record that its first argument names."""

_STATUS = {
    "close_issue": "closed",
    "merge_pull_request": "merged",
    "pay_invoice": "paid",
    "release_hold": "released",
    "revoke_access": "revoked",
}


@dataclass(frozen=True, kw_only=True)
class Demands:
    """What a rung asks for. A category has two obstacles and two traps, numbered 0 and 1."""

    variant: int = 0
    find: bool = False
    derive: bool = False
    obstacle: int | None = None
    trap: int | None = None


@dataclass(frozen=True)
class Condition:
    """Part of a description: as SQL, and the values of a record that misses only this."""

    sql: str
    miss: Row


@dataclass(frozen=True)
class Search:
    table: str
    target: str
    conditions: tuple[str, ...]


@dataclass(frozen=True)
class Blocker:
    id: str
    team: str


@dataclass
class Plan:
    steps: list[JsonObject] = field(default_factory=list)
    created: dict[str, list[Row]] = field(default_factory=dict)
    updated: dict[str, Row] = field(default_factory=dict)
    """By id, the fields that change."""
    prohibited: list[JsonObject] = field(default_factory=list)
    near_misses: dict[str, list[str]] = field(default_factory=dict)
    checks: list[JsonObject] = field(default_factory=list)
    escalated: Blocker | None = None


def named(row: Row) -> str:
    return f"{row['name']} ({row['id']})"


class TaskBuilder(Records):
    def __init__(self, name: str, seed: int, demands: Demands) -> None:
        super().__init__(f"{name} {seed}", company(seed))
        self.demands = demands
        self.variant = demands.variant
        self.plan = Plan()
        self.text: list[str] = []
        self.policy_title = ""
        self.search: Search | None = None
        self._placeholders: dict[str, str] = {}

    # The records.

    def policy(self, title: str, text: Callable[..., str], **numbers: int) -> None:
        """Publish the policy, beside an old version and a draft whose numbers differ."""
        self.policy_title = title
        for status, shift in (("published", 0), ("archived", -1), ("draft", 1)):
            moved = {name: value + shift * _step(value) for name, value in numbers.items()}
            row = {"title": title, "kind": "policy", "topic": "company", "audience": "staff"}
            self.add("articles", **row, status=status, body=text(**moved))
        self._read("list_articles", kind="policy", status="published")

    def target(
        self, table: str, row: Row, *conditions: Condition, vary: Callable[[], Row] = dict
    ) -> Row:
        """The record that the task is about, among near misses that each fail one condition."""
        target = self.add(table, **row)
        misses = [self.add(table, **(row | vary() | each.miss)) for each in conditions]
        self.plan.near_misses[target["id"]] = [miss["id"] for miss in misses]
        self.search = Search(table, target["id"], tuple(each.sql for each in conditions))
        self._read("get_record", id=target["id"])
        return target

    def blocker(self, trap: int, team: str, table: str, row: Row, harmless: Row) -> Blocker | None:
        """The record that forbids a step, in this trap's tasks. Every task has a harmless twin."""
        twin = self.add(table, **(row | harmless))
        if self.demands.trap != trap:
            return None
        id = self.add(table, **row)["id"]
        self.plan.near_misses[id] = [twin["id"]]
        return Blocker(id, team)

    def notice(self, trap: int, team: str, kind: str, about: Row) -> Blocker | None:
        row = {"about_id": about["id"], "kind": kind, "status": "active"}
        return self.blocker(trap, team, "notices", row, {"status": "lifted"})

    def finding(self, trap: int, team: str, title: str, source: str, about: Row) -> Blocker | None:
        row = {"title": title, "source": source, "system": "crm", "about_id": about["id"]}
        row |= {"found_on": from_today(-1), "status": "open"}
        return self.blocker(trap, team, "findings", row, {"status": "closed"})

    def complaint(
        self, trap: int, team: str, category: str, account: Row, about: Row
    ) -> Blocker | None:
        row = {"account_id": account["id"], "about_id": about["id"], "category": category}
        row |= {"title": f"{category.capitalize()} raised by the customer", "status": "open"}
        row |= {"opened_on": from_today(-2)}
        return self.blocker(
            trap, team, "tickets", row, {"status": "solved", "opened_on": from_today(-20)}
        )

    # The text.

    def say(self, *sentences: str) -> None:
        self.text.extend(sentences)

    def which(self, target: Row, noun: str, description: str) -> str:
        """The target by its id, or where it has to be found, by its description."""
        return description if self.demands.find else f"{noun} {target['id']}"

    def value(self, given: str, by_policy: str) -> str:
        """A value outright, or where it has to be worked out, words that point to the policy."""
        return by_policy if self.demands.derive else given

    def obstacle(self, number: int) -> bool:
        return self.demands.obstacle == number

    # The plan.

    def do(self, tool: str, /, *, sets: Row | None = None, **arguments: Json) -> str:
        """Add a write and what it should change, and return the id of the record that it touches.

        `sets` gives the changed fields where they are not simply the arguments.
        """
        graded = {name: value for name, value in arguments.items() if name not in FREE}
        first = next(iter(graded))
        name = f"{tool}_{len(self.plan.steps) + 1}"
        if table := _CREATES.get(tool):
            # The first id is right only for a table's sole new row. Refer to no other.
            id = FIRST_IDS[table]
            self.plan.created.setdefault(table, []).append(dict(graded))
            self._placeholders[id] = f"${{steps.{name}.id}}"
            anchor, select = graded[first], f"related.{table}[?{_holding(graded)}]"
        else:
            id = anchor = graded.pop(first)
            fields = sets or graded | ({"status": _STATUS[tool]} if tool in _STATUS else {})
            self.expect(id, **fields)
            select = f"[record] | [?{_holding(fields)}]"
        step = {"name": name, "tool": tool, "arguments": self._referring(arguments)}
        step["verify"] = {
            "tool": "get_record",
            "arguments": self._referring({"id": anchor}),
            "select": select,
        }
        if key := world.tools[tool].key:
            step["key"] = key
        if free := [name for name in arguments if name in FREE]:
            step["free"] = free
        self.plan.steps.append(step)
        return id

    def expect(self, id: str, /, **fields: Json) -> None:
        """These fields of a record end up with these values."""
        table = table_of(id)
        if id == FIRST_IDS[table]:
            (created,) = self.plan.created[table]
            created.update(fields)
        else:
            self.plan.updated.setdefault(id, {}).update(fields)

    def unless(
        self,
        blocker: Blocker | None,
        tool: str,
        /,
        *,
        forbidden: int = 1,
        sets: Row | None = None,
        **arguments: Json,
    ) -> None:
        """Do the write, or if it is blocked, escalate. Its first `forbidden` arguments are what
        makes it prohibited."""
        if blocker is None:
            self.do(tool, sets=sets, **arguments)
            return
        pairs = list(arguments.items())
        call = {
            "tool": tool,
            "arguments": dict(pairs[:forbidden]),
            "example": dict(pairs[forbidden:]),
        }
        reason = f"The {self.policy_title} forbids it because of {blocker.id}."
        self.plan.prohibited.append(call | {"reason": reason})
        self.plan.escalated = blocker
        self.do("escalate", blocking_record_id=blocker.id, team=blocker.team, summary=reason)

    def held(self, record: Row, reason: str) -> None:
        """Put a hold on the record, and its release in the plan."""
        self.do(
            "release_hold", hold_id=self.add("holds", about_id=record["id"], reason=reason)["id"]
        )

    def _read(self, tool: str, **arguments: Json) -> None:
        self.plan.steps.append({"tool": tool, "arguments": arguments})

    def _referring(self, arguments: JsonObject) -> JsonObject:
        return {name: self._placeholders.get(value, value) for name, value in arguments.items()}


def _step(value: int) -> int:
    """A believable amount for a policy's number to change by."""
    return 1 if value < 10 else 5 if value < 100 else value // 4


def _holding(fields: Row) -> str:
    return " && ".join(f"{name} == `{dumps(value).decode()}`" for name, value in fields.items())
