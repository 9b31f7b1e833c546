"""lostreply: a fault-injecting MCP proxy that grades agents on the state they leave behind.

The names in `__all__` are the public API. Each is imported when it is first used.
"""

from lostreply.record.release import VERSION as __version__

# The command cannot catch Ctrl-C until this file has run, and `typing` is slow to import.
TYPE_CHECKING = False

__all__ = [
    "Gate",
    "InputError",
    "Run",
    "Scenario",
    "ServerCheck",
    "Verdict",
    "__version__",
    "check_server",
    "compare_runs",
    "grade_run",
    "load_scenario",
    "min_pass",
    "open_run",
    "run_agent",
]

if TYPE_CHECKING:
    from lostreply.api import (
        Run,
        check_server,
        compare_runs,
        grade_run,
        load_scenario,
        min_pass,
        open_run,
        run_agent,
    )
    from lostreply.grading.gates import Gate
    from lostreply.record.errors import InputError
    from lostreply.record.verdict import Verdict
    from lostreply.report.check_results import ServerCheck
    from lostreply.scenario.model import Scenario
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'lostreply' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module("lostreply.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
