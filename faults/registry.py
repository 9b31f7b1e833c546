"""The faults that a rule can name. Bundled ones register as a third party's would."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from dataclasses import dataclass, fields
from typing import TypeVar, get_args

from lostreply.faults.base import Fault
from lostreply.faults.settings import settings_of
from lostreply.record.errors import InputError, unknown
from lostreply.record.registry import Registry
from lostreply.record.traits import Trait

F = TypeVar("F", bound=Fault)


def _load_bundled() -> None:
    bundled = importlib.import_module("lostreply.faults.bundled")  # By name, as a plug-in is.
    for module in pkgutil.iter_modules(bundled.__path__):
        importlib.import_module(f"{bundled.__name__}.{module.name}")


FAULTS: Registry[type[Fault]] = Registry("fault", _load_bundled)


def register(fault: type[F]) -> type[F]:
    """Class decorator: let rules name this fault."""
    where = f"{fault.__module__}.{fault.__qualname__}"
    if not issubclass(fault, Fault) or not isinstance(getattr(fault, "name", None), str):
        raise InputError("a fault must subclass Fault and set `name`.", where)
    if not inspect.iscoroutinefunction(fault.apply) or inspect.isabstract(fault):
        raise InputError("a fault needs `async def apply(self, call, forward, context)`.", where)
    if "__dataclass_fields__" not in vars(fault):
        fault = dataclass(frozen=True, kw_only=True)(fault)
    settings_of(fault)  # Refuses, now and not at first use, a setting that no rule could give.
    if all(each.name != "traits" for each in fields(fault)):
        _check_traits(fault.traits, where)
    FAULTS.add(fault.name, fault)
    return fault


def _check_traits(traits: object, where: str) -> None:
    if isinstance(traits, property):
        return
    if not isinstance(traits, tuple | list | set | frozenset):
        raise InputError('`traits` must be a tuple, such as ("misleads",).', where)
    for trait in traits:
        if trait not in get_args(Trait):
            raise InputError(unknown("trait", str(trait), get_args(Trait)).message, where)
