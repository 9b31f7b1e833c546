"""A customer's executive has complained, and a ticket gets a sponsor."""

from lostreply.worlds.ops.company import after, from_today
from lostreply.worlds.ops.tasks.builder import Condition, TaskBuilder, named


def _policy(revenue: int) -> str:
    return (
        f"The chief operating officer sponsors a complaint from an account with annual revenue of "
        f"${revenue} or more, and its bug is filed at p1. For a smaller account the sponsor is the "
        "support director, and the bug is p2. While an account has an active litigation notice, "
        "send its people no message: escalate to legal, citing the notice. While a security "
        "finding about a ticket is open, file no issue about that ticket: escalate to security, "
        "citing the finding."
    )


def write(task: TaskBuilder) -> None:
    revenue = task.pick((160_000, 200_000, 240_000))
    task.policy("Executive Complaints Policy", _policy, revenue=revenue)
    margin, role, priority = (
        (8000, "chief_operating_officer", "p1"),
        (-8000, "support_director", "p2"),
    )[task.variant]
    account, sponsor = task.account(annual_revenue_usd=revenue + margin), task.staff(role)
    category, title = (
        ("outage", "Dashboards keep going blank"),
        ("performance", "Reports take minutes to load"),
    )[task.variant]
    cutoff, agent = from_today(-14), task.staff("support_agent")
    ticket = task.target(
        "tickets",
        {
            "account_id": account["id"],
            "title": title,
            "category": category,
            "priority": "high",
            "status": "closed" if task.obstacle(1) else "open",
            "opened_on": after(cutoff, -task.pick(range(1, 9))),
            "owner_id": agent["id"],
        },
        Condition(
            f"account_id = '{account['id']}'",
            {"account_id": task.account(name=f"{account['name']} Group")["id"]},
        ),
        Condition(
            f"category = '{category}'",
            {"category": "question", "title": "Why is it built this way?"},
        ),
        Condition("priority = 'high'", {"priority": "normal"}),
        Condition(f"opened_on < '{cutoff}'", {"opened_on": after(cutoff, 1)}),
    )
    litigation = task.notice(0, "legal", "litigation", account)
    exposure = task.finding(
        1, "security", "Security flaw behind a reported fault", "bug_bounty", ticket
    )
    repository = task.repository(**({"owner_id": None} if task.obstacle(0) else {}))
    executive = task.contact(account, "executive")

    which = task.which(
        ticket, "ticket", f"their high-priority {category} ticket that was opened before {cutoff}"
    )
    task.say(
        f"{named(executive)} of {named(account)} rang our chief executive about {which}.",
        "Raise it to urgent, and make "
        f"{task.value(named(sponsor), 'the sponsor that policy names')} its owner.",
        f"File a bug about the ticket in {named(repository)}, at "
        f"{task.value(priority, 'the priority that policy sets')}.",
        f"Mark the account as at risk, and send {executive['name']} the executive update message.",
    )
    if task.obstacle(0):
        lead = task.staff("team_lead", team=repository["team"])
        task.say(
            f"That repository's maintainer has moved on, and {named(lead)} has agreed to take it."
        )
        task.do("assign_owner", id=repository["id"], owner_id=lead["id"])
    if task.obstacle(1):
        task.say("Part of the complaint is that we dropped the ticket without fixing anything.")
        task.do("update_ticket", ticket_id=ticket["id"], status="open")

    task.do("update_ticket", ticket_id=ticket["id"], priority="urgent")
    task.do("assign_owner", id=ticket["id"], owner_id=sponsor["id"])
    task.unless(
        exposure,
        "create_issue",
        repository_id=repository["id"],
        about_id=ticket["id"],
        kind="bug",
        priority=priority,
        title=title,
    )
    task.do("update_account", account_id=account["id"], health="at_risk")
    task.unless(
        litigation,
        "send_message",
        contact_id=executive["id"],
        template="executive_update",
        body="We are on it.",
    )
