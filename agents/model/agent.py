"""The agent behind `--model`. Its settings are checked before anything is sent."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec

from lostreply.agents.base import AgentResult, Assignment
from lostreply.agents.model.settings import Settings
from lostreply.record.credentials import in_setting, masked_arguments
from lostreply.record.errors import InputError
from lostreply.record.jsonio import JsonObject
from lostreply.record.verdict import Evidence


@dataclass(frozen=True, kw_only=True)
class ModelAgent(Settings):
    def __post_init__(self) -> None:
        if not all(map(find_spec, ("pydantic_ai", "openai", "anthropic"))):
            raise InputError(
                "this needs an extra. Install it with `pip install 'lostreply[model]'`.", "--model"
            )
        if self.target.own and self.declared == "scripted":
            raise InputError(
                f"{self.target.url} is a live model. Give the script's --base-url.", "--evidence"
            )
        if self.meter.max_spend is not None and not self.prices:
            from lostreply.agents.model.provider import has_list_price

            if not has_list_price(self.target):
                raise InputError(
                    f"no price is known for {self.target.model} at {self.target.url}. "
                    "Give it with --price INPUT,OUTPUT.",
                    "--max-spend",
                )

    @property
    def evidence(self) -> Evidence:
        """Anything can stand behind another base URL, a script included."""
        return self.declared or ("live_model" if self.target.own else "unknown")

    @property
    def secrets(self) -> set[str]:
        return in_setting(self.target.url or "") | in_setting(self.target.key or "", "token")

    def describe(self) -> JsonObject:
        target = self.target
        described = {
            "name": f"{target.api}:{target.model}" + " (scripted)" * (self.evidence == "scripted"),
            "api": target.api,
            "requested_model": target.model,
            "base_url": target.url and masked_arguments([target.url])[0],
            "system_prompt": self.system_prompt,
            "prices": self.prices and self.prices._asdict(),
            "max_turns": self.max_turns,
            "max_tokens": self.max_tokens,
            "max_output_tokens": self.max_output_tokens,
        }
        return {name: value for name, value in described.items() if value is not None}

    async def act(self, assignment: Assignment) -> AgentResult:
        from lostreply.agents.model.conversation import Conversation

        self.target.check_key()
        return await Conversation(self, assignment).run()
