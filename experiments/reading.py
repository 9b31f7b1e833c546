"""Has a run's answer read by the model that the scenario names, and puts the result on record."""

from __future__ import annotations

from lostreply.agents.reader import ModelReader, ReaderError
from lostreply.grading.claims import declared_answer
from lostreply.record.clock import now
from lostreply.record.history import Record
from lostreply.runs.run import Run
from lostreply.scenario.model import Scenario


def reader_of(scenario: Scenario) -> ModelReader | None:
    named = scenario.reader
    return ModelReader.named(named.model, named.url) if named else None


async def read_answer(reader: ModelReader, run: Run, text: str | None) -> None:
    """A claim that the agent declared needs no reader. The run's secrets are not sent to it."""
    answer = declared_answer(Record.load(run.folder), text and run.masked(text))
    if answer.declared or not (answer.text and answer.text.strip()):
        return
    began = now()
    try:
        reading = await reader.read(run.masked(run.task), answer.text)
    except ReaderError as error:
        run.problem("reader_failed", "environment", f"The reader {reader.name} failed: {error}")
    else:
        run.add_reading(reader.name, reading.kind, reading.sentence, now() - began)
