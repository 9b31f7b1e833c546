"""The `ops` world, put together."""

from collections.abc import Mapping
from importlib import import_module

from lostreply.record.errors import unknown
from lostreply.record.jsonio import JsonObject
from lostreply.worlds.kit import Database, ValidationError, register
from lostreply.worlds.ops.core import SEED, world

for domain in (
    "records",
    "people",
    "crm",
    "support",
    "billing",
    "engineering",
    "knowledge",
    "compliance",
):
    import_module(f"{__package__}.tools.{domain}")


def _scenarios() -> Mapping[str, JsonObject]:
    from lostreply.worlds.ops.tasks.catalogue import scenarios

    return scenarios(SEED)


world.scenario_source = _scenarios
register(world)


@world.seed
def seed(db: Database, task: str | None = None, seed: int = SEED) -> None:
    """The company, and with `task` also the records that the task is about."""
    from lostreply.worlds.ops.company import company
    from lostreply.worlds.ops.tasks.catalogue import TASKS, build

    if task is not None and task not in TASKS:
        raise ValidationError(unknown("task", task, TASKS).message)
    rows = build(task, seed).rows if task else company(seed).rows
    for table in world.tables:
        # In order of their random ids, so that a row's place does not give it away.
        for row in sorted(rows.get(table, ()), key=lambda row: row["id"]):
            db.insert(table, **row)
