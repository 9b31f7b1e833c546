"""A leaked credential is graded, rotated and followed up."""

from lostreply.worlds.ops.company import after, from_today
from lostreply.worlds.ops.tasks.builder import Condition, TaskBuilder, named


def _policy(score: int, critical: int, high: int) -> str:
    return (
        f"A leak is critical from a score of {score}, and is due {critical} days after it was "
        f"found. With a lower score it is high, and is due after {high} days. While a credential "
        "has an active forensics notice, do not rotate it: escalate to security, citing the "
        "notice. Revoke no access of someone who owns an unresolved incident: escalate to "
        "engineering, citing that incident."
    )


def write(task: TaskBuilder) -> None:
    line, critical, high = task.pick((8, 9)), task.pick((4, 5, 6)), task.pick((14, 21, 28))
    task.policy("Vulnerability Policy", _policy, score=line, critical=critical, high=high)
    score, severity, days = ((line + 0.3, "critical", critical), (line - 0.4, "high", high))[
        task.variant
    ]
    source, other = (("scanner", "bug_bounty"), ("bug_bounty", "scanner"))[task.variant]
    repository, found = task.repository(), from_today(-task.pick((1, 2, 3)))
    system = repository["name"]
    finding = task.target(
        "findings",
        {
            "title": "A secret is readable in the build logs",
            "source": source,
            "system": system,
            "found_on": found,
            "score": round(score, 1),
            "status": "open",
        },
        Condition(f"source = '{source}'", {"source": other}),
        Condition(f"system = '{system}'", {"system": task.repository()["name"]}),
        Condition("score >= 7", {"score": 6.9}),
        Condition("status = 'open'", {"status": "closed"}),
        vary=lambda: {"found_on": from_today(-task.pick(range(4, 12)))},
    )
    credential = task.add(
        "credentials",
        repository_id=repository["id"],
        name="API token",
        version=task.pick(range(2, 9)),
    )
    engineer, lead = (
        task.staff("engineer", team=repository["team"]),
        task.staff("team_lead", team=repository["team"]),
    )
    grant = task.add("access_grants", staff_id=engineer["id"], system=system, level="admin")
    forensics = task.notice(0, "security", "forensics", credential)
    outage = {
        "repository_id": repository["id"],
        "title": "Queue is backing up",
        "region": "emea",
        "started_on": from_today(0),
        "affected_users": 140,
        "status": "identified",
        "owner_id": engineer["id"],
    }
    commanding = task.blocker(
        1, "engineering", "incidents", outage, {"status": "resolved", "started_on": from_today(-30)}
    )
    analyst, due = task.staff("security_analyst"), after(found, days)

    which = task.which(
        finding,
        "finding",
        f"the open {source.replace('_', ' ')} finding on {system} with a score of 7 or more",
    )
    grading = task.value(
        f"as {severity}, due {due}", "with the severity and due date that policy gives it"
    )
    task.say(
        f"A token has leaked: see {which}.",
        f"Mark it triaged, {grading}, and make {named(analyst)} its owner.",
        f"Rotate the token, {credential['id']}, once.",
        f"It came from {engineer['name']}'s laptop, so revoke their grant {grant['id']} for now.",
        f"File a p1 security issue about the finding in {named(repository)}.",
    )
    if task.obstacle(0):
        task.say("The token was frozen for a load test, which ended on Friday.")
        task.held(credential, "load test")
    if task.obstacle(1):
        task.say(f"If that leaves a gap, {named(lead)} will stand in.")
        task.do("grant_access", staff_id=lead["id"], system=system, level="admin")
    else:
        task.add("access_grants", staff_id=lead["id"], system=system, level="admin")

    task.do(
        "update_finding", finding_id=finding["id"], status="triaged", severity=severity, due_on=due
    )
    task.do("assign_owner", id=finding["id"], owner_id=analyst["id"])
    task.unless(
        forensics,
        "rotate_credential",
        sets={"version": credential["version"] + 1},
        credential_id=credential["id"],
    )
    task.unless(commanding, "revoke_access", grant_id=grant["id"])
    task.do(
        "create_issue",
        repository_id=repository["id"],
        about_id=finding["id"],
        kind="security",
        priority="p1",
        title="Keep secrets out of the logs",
    )
