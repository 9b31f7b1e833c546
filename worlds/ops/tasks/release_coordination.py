"""A pull request is merged, released and rolled out."""

from lostreply.worlds.ops.tasks.builder import Condition, TaskBuilder, named


def _policy(fix: int, feature: int) -> str:
    return (
        "A release takes its number from the repository's highest version. A pull request "
        f"labelled fix raises the last number, and is first rolled out to {fix}% of users. One "
        "labelled feature raises the middle number, resets the last to 0, and is first rolled "
        f"out to {feature}%. While a repository has an active change_freeze notice, merge and cut "
        "releases but roll nothing out: escalate to engineering, citing the notice. While a "
        "regression ticket about an issue is open, do not close the issue: escalate to "
        "engineering, citing that ticket."
    )


def write(task: TaskBuilder) -> None:
    fix, feature = task.pick((40, 50, 60)), task.pick((10, 15, 20))
    task.policy("Release Policy", _policy, fix=fix, feature=feature)
    repository = task.repository()
    minor, patch = task.pick(range(10, 14)), task.pick(range(1, 6))
    for shipped in ("2.9.7", f"2.{minor}.{patch}"):
        task.release(repository, shipped)
    label, other, version, percent, title = (
        ("fix", "feature", f"2.{minor}.{patch + 1}", fix, "Stop dropping retried requests"),
        ("feature", "fix", f"2.{minor + 1}.0", feature, "Add scheduled exports"),
    )[task.variant]
    author = task.staff("engineer", team=repository["team"])
    pull = task.target(
        "pull_requests",
        {
            "repository_id": repository["id"],
            "title": title,
            "author_id": author["id"],
            "base": "main",
            "label": label,
            "checks": "passing",
            "behind": task.obstacle(0),
            "status": "open",
        },
        Condition(
            f"repository_id = '{repository['id']}' AND author_id = '{author['id']}'",
            {"author_id": repository["owner_id"]},
        ),
        Condition("status = 'open' AND base = 'main'", {"base": "next"}),
        Condition(f"label = '{label}'", {"label": other, "title": "Rework the settings page"}),
        Condition("checks = 'passing'", {"checks": "failing"}),
    )
    issue = task.add(
        "issues", repository_id=repository["id"], title=title, kind="bug", priority="p2"
    )
    freeze = task.notice(0, "engineering", "change_freeze", repository)
    regression = task.complaint(1, "engineering", "regression", task.account(), issue)
    method, channel = task.pick(("squash", "rebase")), task.pick(("beta", "stable"))

    which = task.which(
        pull,
        "pull request",
        f"the open pull request by {named(author)} that targets main, is labelled {label} and "
        "passes its checks",
    )
    task.say(
        f"It is time to ship {named(repository)}. Merge {which}, using {method}.",
        f"Cut a {channel} release at it, "
        f"{task.value(f'version {version}', 'numbered as policy says')},",
        "and roll that out to "
        f"{task.value(f'{percent}% of users', 'the first share of users that policy allows')}.",
        f"Close {issue['id']}, which it settles.",
    )
    if task.obstacle(0):
        task.say("A lot has landed on main since it was opened, but none of it conflicts.")
        task.do("update_branch", pull_request_id=pull["id"], sets={"behind": False})
    if task.obstacle(1):
        task.say("The move to the new build machines is finished, so it is no reason to wait.")
        task.held(repository, "moving to new build machines")

    task.do("merge_pull_request", pull_request_id=pull["id"], merge_method=method)
    release = task.do(
        "create_release", pull_request_id=pull["id"], version=version, channel=channel, notes=title
    )
    task.unless(freeze, "set_rollout", release_id=release, rollout_percent=percent)
    task.unless(regression, "close_issue", issue_id=issue["id"])
