"""Every world that a scenario can name."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from lostreply.record.registry import Registry

if TYPE_CHECKING:
    from lostreply.worlds.world import World


def _load_bundled() -> None:
    for module in sorted(Path(__file__).parent.glob("*/world.py")):
        import_module(f"{__package__}.{module.parent.name}.world")


WORLDS: Registry[World] = Registry("world", _load_bundled)


def register(world: World) -> World:
    """Make `world` available under its name."""
    return WORLDS.add(world.name, world)
