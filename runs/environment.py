"""What a run's backends start with, and what a named run keeps of it for whoever finishes."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from lostreply.proxy.backends.base import Launch
from lostreply.proxy.changes import Changes
from lostreply.record.journal import Cork
from lostreply.record.jsonio import JsonObject
from lostreply.record.redaction import Redactor
from lostreply.runs import secrets
from lostreply.scenario.document import to_document
from lostreply.scenario.model import Backend, Scenario
from lostreply.scenario.variables import expand, referenced

if TYPE_CHECKING:
    from pathlib import Path

    from lostreply.proxy.backends.credentials import Credentials
    from lostreply.runs.named import NamedRunStore


class RunEnvironment:
    def __init__(
        self,
        scenario: Scenario,
        variables: dict[str, str],
        store: NamedRunStore | None,
        entry_of: str | None,
    ) -> None:
        self._scenario, self._variables = scenario, variables
        self._store, self._entry_of = store, entry_of
        self._settings: JsonObject = {}
        """By stand-in, the scenario's own values that the record keeps out."""

    def expand(self, value: Any) -> Any:
        return expand(value, ChainMap(self._variables, os.environ))

    def teach(
        self, redactor: Redactor, document: JsonObject, tokens: tuple[str, ...], *, restores: bool
    ) -> JsonObject:
        """Tell `redactor` of the secrets, and give the scenario as the record may hold it."""
        scenario, store = self._scenario, self._store
        if store or restores:
            redactor.on_hash = self._settings.__setitem__
        secrets.teach(redactor, scenario, document, self._variables, tokens)
        recordable = secrets.recordable(scenario, redactor)
        if store:  # A replica is rebuilt from every write, so it needs them all.
            redactor.on_hash = store.keep_original if scenario.has_replica else None
            learns = scenario.redact or any(each.oauth for each in scenario.backends.values())
            redactor.on_learn = store.keep_marks if learns else None
        return recordable

    def launches(
        self, scratch: Path, limit: int, cork: Cork, changes: Changes, redactor: Redactor
    ) -> dict[str, Launch]:
        return {
            name: Launch(
                self.expand(backend),
                self._scenario.folder,
                str(self.expand(self._scenario.task)),
                self._store.private / f"{index}.sqlite" if self._store else None,
                limit,
                cork,
                changes,
                scratch,
                self._variables,
                inherited=partial(self._inherited_by, name),
                credentials=self._credentials_for(backend, redactor),
            )
            for index, (name, backend) in enumerate(self._scenario.backends.items())
        }

    def _credentials_for(self, backend: Backend, redactor: Redactor) -> Credentials | None:
        if not (backend.url and backend.oauth):
            return None
        from lostreply.runs.oauth import BackendCredentials

        return BackendCredentials(self.expand(backend), redactor.learn)

    def _inherited_by(self, backend: str) -> Mapping[str, str]:
        if self._store and backend != self._entry_of:
            return self._store.variables_for(backend)
        return os.environ

    def keep_settings(self, redactor: Redactor, *, only_relays: bool) -> None:
        """Whoever finishes the run starts its backends with them, unless it only relays."""
        if self._store is None or self._store.record():
            return
        if only_relays and self._entry_of is not None:
            self._store.keep_marks(redactor.marks_of(self._settings))
        else:
            for setting in self._settings.items():
                self._store.keep_original(*setting)

    def keep_variables(self) -> None:
        """They may hold secrets, so they are kept only where the run's end may need them."""
        if self._store and self._entry_of is not None:
            outside = not all(each.world for each in self._scenario.backends.values())
            if outside or referenced(to_document(self._scenario)) & os.environ.keys():
                self._store.keep_environment(self._entry_of)
