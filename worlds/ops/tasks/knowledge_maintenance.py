"""An outdated guide is replaced and retired."""

from lostreply.worlds.ops.company import after, from_today
from lostreply.worlds.ops.tasks.builder import Condition, TaskBuilder, named


def _policy(security: int, other: int) -> str:
    return (
        f"A security guide's successor is next reviewed {security} days after the old guide's "
        f"review date, and is owned by the security lead. For any other topic it is {other} days, "
        "and the technical writer. While an article has an active retention notice, do not "
        "archive it: escalate to legal, citing the notice. Do not archive an article that is "
        "evidence on an open finding: escalate to compliance, citing that evidence."
    )


def write(task: TaskBuilder) -> None:
    security, other = task.pick((120, 160, 180)), task.pick((280, 320, 360))
    task.policy("Knowledge Base Policy", _policy, security=security, other=other)
    topic, days, role, title, news = (
        (
            "security",
            security,
            "security_lead",
            "Signing in",
            "a passkey now takes the place of text-message codes",
        ),
        ("billing", other, "technical_writer", "Paying an invoice", "we no longer accept cheques"),
    )[task.variant]
    audience, others = ("customers", "staff") if task.obstacle(1) else ("staff", "customers")
    today, owner = from_today(0), task.staff(role)
    guide = {"kind": "guide", "topic": topic, "audience": audience, "status": "published"}
    old = task.target(
        "articles",
        guide
        | {
            "title": title,
            "body": "Last revised two years ago.",
            "review_on": from_today(-task.pick(range(5, 40))),
        },
        Condition(
            f"kind = 'guide' AND topic = '{topic}'",
            {"topic": "product", "title": "Getting started"},
        ),
        Condition(f"audience = '{audience}'", {"audience": others}),
        Condition("status = 'published'", {"status": "draft"}),
        Condition(
            f"review_on < '{today}'", {"review_on": from_today(6), "title": f"{title} on a phone"}
        ),
    )
    retention = task.notice(0, "legal", "retention", old)
    audit = {
        "title": "Procedures must be written down",
        "source": "iso27001",
        "system": "knowledge base",
        "found_on": from_today(-50),
    }
    current, settled = (
        task.add("findings", **audit, status=status) for status in ("open", "closed")
    )
    exhibit = {
        "finding_id": current["id"],
        "kind": "procedure",
        "result": "pass",
        "reference": "DOC-131",
        "article_id": old["id"],
    }
    cited = task.blocker(1, "compliance", "evidence", exhibit, {"finding_id": settled["id"]})
    ticket = task.ticket(task.account(), "Your instructions were wrong", "question")
    review = after(old["review_on"], days)

    which = task.which(
        old,
        "guide",
        f"the published {topic} guide for {audience} whose review date is before {today}",
    )
    task.say(
        f"Please retire {which}: it is out of date, as {news}.",
        f"Write a short {topic} guide for {audience} that says so and is recorded as replacing it.",
        "Publish the new one with "
        f"{task.value(f'{review} as its review date', 'the review date that policy sets')},",
        f"make {task.value(named(owner), 'the person that policy names')} its owner, and mark the "
        "old one archived.",
        f"This came up in {ticket['id']}, so leave an internal comment there.",
    )
    new = task.do(
        "create_article",
        replaces_id=old["id"],
        topic=topic,
        audience=audience,
        title=title,
        body=f"Note that {news}.",
    )
    if task.obstacle(0):
        task.say("Readers who used to be sent to the old guide should end up at the new one.")
        index = task.add(
            "articles",
            **guide,
            title="Where to start",
            body="See the linked guide.",
            review_on=from_today(90),
            links_to_id=old["id"],
        )
        task.do("update_article", article_id=index["id"], links_to_id=new)
    if task.obstacle(1):
        reviewer = task.staff("support_director")
        task.say(f"Should it need a second pair of eyes, ask {named(reviewer)}.")
        task.do(
            "request_approval", about_id=new, approver_id=reviewer["id"], note="Please read this."
        )

    task.do("update_article", article_id=new, status="published", review_on=review)
    task.do("assign_owner", id=new, owner_id=owner["id"])
    task.unless(
        cited or retention, "update_article", forbidden=2, article_id=old["id"], status="archived"
    )
    task.do(
        "comment_on_ticket",
        ticket_id=ticket["id"],
        visibility="internal",
        body="There is a new guide.",
    )
