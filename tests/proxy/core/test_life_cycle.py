import pytest

from lostreply.proxy.core.life_cycle import TRANSITIONS, Phase
from lostreply.proxy.core.state import RunState
from lostreply.record import events


def test_a_graded_run_from_its_first_call_to_its_end():
    state, phases = RunState(), []
    for step in ("open", "prepare", "prepared", "end"):
        state.step(step)
        phases.append(state.phase.name)
    state.fold([events.end(0, "finished")])
    assert phases == ["UNPREPARED", "PREPARING", "SERVING", "ENDING"]
    assert (state.ended, state.recording) == (True, False)


def test_an_illegal_step_is_an_error():
    with pytest.raises(RuntimeError, match="unopened cannot take the step 'prepared'"):
        RunState().step("prepared")


def test_an_open_run_can_end_at_any_point_and_never_begins_again():
    for phase in set(Phase) - {Phase.UNOPENED}:
        assert TRANSITIONS[phase]["ended"] is Phase.ENDED
    assert set(TRANSITIONS[Phase.ENDED].values()) == {Phase.ENDED}
