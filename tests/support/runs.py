"""The tests' one way to make a `Run` and to reach its parts, which are not public."""

from lostreply.runs.run import Run


def new_run(scenario, out, **options):
    return Run(scenario, out, **options)


def relay_of(run):
    """What a front attaches its clients to, in a run with one backend."""
    return run.routers[""]


def world_state(run):
    """Straight from the world's own database, not from the record."""
    return relay_of(run).connection.state()


def has_record(run):
    return run.opened


def is_writing(run):
    return bool(run._state.running_writes)


def expire_late_commit(run, call):
    """As if the delay of that call's late commit had just passed."""
    run._intercept().late._time_is_up(call)


async def force_late_commit(run, call):
    """Commits at once, even while another write is running."""
    await run.commit_late(call)
