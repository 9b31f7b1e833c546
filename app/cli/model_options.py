"""The options of `--model`, and the agent that they describe."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lostreply.cli.options import COUNT, option_group
from lostreply.record.errors import InputError
from lostreply.record.verdict import Evidence

if TYPE_CHECKING:
    from lostreply.agents.model.agent import ModelAgent

_COUNT: dict[str, Any] = {"type": COUNT, "metavar": "N"}


model_options = option_group(
    click.option(
        "--model",
        metavar="NAME",
        help="Use the built-in agent: anthropic:, openai:, ollama: or openrouter:NAME.",
    ),
    click.option("--base-url", metavar="URL", help="A server compatible with the model's API."),
    click.option("--key-from", metavar="VARIABLE", help="Where the model's API key is."),
    click.option(
        "--system-prompt", type=Path, metavar="FILE", help="A file with the model's system prompt."
    ),
    click.option("--price", metavar="IN,OUT[,CACHED]", help="Dollars for a million tokens."),
    click.option("--max-turns", help="Model requests in one run.  [default: 30]", **_COUNT),
    click.option("--max-tokens", help="Input and output tokens in one run.", **_COUNT),
    click.option("--max-output-tokens", help="Tokens in one reply.", **_COUNT),
    click.option("--max-requests", help="Model requests in the whole campaign.", **_COUNT),
)


def model_agent(
    given: dict[str, Any], evidence: Evidence | None, max_spend: float | None
) -> ModelAgent | None:
    """None without `--model`. `given` has the value of each of `model_options`."""
    if given["model"] is None:
        for name, value in given.items():
            if value is not None:
                raise InputError("it needs --model.", f"--{name.replace('_', '-')}")
        return None
    from lostreply.agents.model.agent import ModelAgent
    from lostreply.agents.model.meter import Meter, Prices
    from lostreply.agents.model.settings import MAX_TURNS, Target

    return ModelAgent(
        target=Target.named(given["model"], given["base_url"], given["key_from"]),
        declared=evidence,
        system_prompt=given["system_prompt"] and _prompt(given["system_prompt"]),
        prices=None if given["price"] is None else Prices.parse(given["price"]),
        max_turns=given["max_turns"] or MAX_TURNS,
        max_tokens=given["max_tokens"],
        max_output_tokens=given["max_output_tokens"],
        meter=Meter(max_requests=given["max_requests"], max_spend=max_spend),
    )


def _prompt(file: Path) -> str:
    from lostreply.scenario.encoding import read_text

    return read_text(file.expanduser(), str(file)).strip()
