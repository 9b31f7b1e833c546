"""What is wrong with a scenario that loads, judged by itself and against its real backends."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from lostreply.authoring.survey import Survey
from lostreply.faults.rules import Rule, expand_rule, parse_rule
from lostreply.grading import state
from lostreply.grading.declarations import GLOB_KEYS, unmatched, unmatched_free
from lostreply.grading.tables import find as find_tables
from lostreply.grading.tools import parameters
from lostreply.proxy.core.tools import Tools
from lostreply.proxy.protocol.wire import member
from lostreply.record import guesses
from lostreply.record.calls import matches
from lostreply.record.errors import InputError, nearest, unknown
from lostreply.record.jsonio import JsonObject, dumps
from lostreply.scenario.free import argument_names
from lostreply.scenario.model import Backend, Expect, Scenario, StateProbe, Step, Verify
from lostreply.scenario.node import Node
from lostreply.scenario.variables import OF_THE_RUN, expand, referenced


@dataclass(frozen=True)
class Remark:
    where: str
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {'' if self.is_error else 'warning: '}{self.message}"


def _warning(node: Node, message: str) -> Remark:
    return Remark(node.where, message, is_error=False)


def _backend_node(root: Node, name: str) -> Node:
    return root.at("backends", name) if name else root.at("backend")


def by_itself(scenario: Scenario, root: Node) -> Iterator[Remark]:
    has_state = any(backend.world or backend.state for backend in scenario.backends.values())
    on_state = any(check.of == "state" and not check.plugin for check in scenario.checks)
    if not has_state and (scenario.expect is not None or on_state):
        yield Remark(
            root.at("checks" if scenario.expect is None else "expect").where,
            "this needs the state, and no backend has a probe to read it. Add `state` under the "
            "backend.",
        )
    if scenario.expect is None and not scenario.checks:
        yield _warning(root, "with no `expect` and no `checks`, no run can pass. Add either.")
    for name, backend in scenario.backends.items():
        if backend.shared:
            yield _warning(
                _backend_node(root, name),
                "this backend counts as shared, so controls are skipped and runs go one at a time. "
                "Keep its state under ${RUN_DIR}, or say `isolated: true` if each start is fresh.",
            )


def unset_variables(root: Node) -> Iterator[Remark]:
    pending = [root.mapping().get(key) for key in ("oracle", "backends", "backend", "task")]
    while pending:
        node = pending.pop()
        if node is None or not referenced(node.json()):
            continue
        if isinstance(node.value, str):
            try:
                expand(node.value, {**os.environ, **OF_THE_RUN})
            except InputError as error:
                yield Remark(node.where, error.message)
        else:
            pending += reversed(node.mapping().values() if node.is_mapping else node.items())


def against(scenario: Scenario, root: Node, found: Survey) -> Iterator[Remark]:
    for name in scenario.backends:
        yield from _backend(scenario, name, _backend_node(root, name), found)
    for item in root.mapping().get("faults", Node(None, "")).items():
        for rule in map(parse_rule, expand_rule(item.json())):
            yield from _rule(scenario, rule, item, found)
    for index, step in enumerate(scenario.oracle):
        node, tools = root.at("oracle", index), found.tools[step.backend]
        for call, place in ((step, node), (step.verify, node.at("verify"))):
            if call:
                yield from _call(call, place, tools)
            if call and matches(call.tool, scenario.backends[step.backend].hide):
                yield Remark(place.where, f"{call.tool} is hidden. Move the call to `setup`.")
        yield from _own_arguments(step, node, tools)
    for index, each in enumerate(scenario.prohibited):
        yield from _globs([each.tool], root.at("prohibited", index), found.tools[each.backend])
    yield from _collections(scenario, root, found)
    yield from _idle_globs(scenario, root, found)


def _backend(scenario: Scenario, name: str, node: Node, found: Survey) -> Iterator[Remark]:
    backend, tools = scenario.backends[name], found.tools[name]
    yield from _globs(backend.hide, node.at("hide"), tools)
    yield from _globs(backend.reads, node.at("reads"), tools)
    yield from _declared_tools(backend, node.at("tools"), tools)
    for key in ("setup", "teardown", "prime"):
        for index, step in enumerate(getattr(backend, key)):
            if step.tool:
                yield from _call(step, node.at(key, index), tools)
    kinds = Tools(backend)
    kinds.learn(list(tools.values()))
    for index, step in enumerate(backend.prime):
        hint = member(tools.get(step.tool, {}), "annotations").get("readOnlyHint")
        if hint is False and kinds.may_write(step.tool, step.arguments):
            text = f"{step.tool} says that it writes, and it would run before each write."
            yield Remark(node.at("prime", index).where, f"{text} List only reads here.")
    for inner, probe in backend.probes.items():
        if probe.tool:
            yield from _call(probe, node.at("state", "probes").at(inner), tools)
    if failure := found.probe_failures.get(name):
        excuse = " Set-up was not run, and may put this right." if backend.setup else ""
        yield Remark(node.at("state").where, failure + excuse, is_error=not excuse)


def _declared_tools(backend: Backend, node: Node, tools: dict[str, JsonObject]) -> Iterator[Remark]:
    for glob, declared in backend.tools.items():
        meant = [tool for name, tool in tools.items() if name == glob or matches(name, [glob])]
        if not meant:
            yield Remark(node.at(glob).where, unknown("tool", glob, tools).message)
        yield from _globs(declared.undoes or (), node.at(glob, "undoes"), tools)
        known = {name for tool in meant for name in parameters(tool)}
        if declared.key and known and declared.key not in known:
            text = unknown("argument", declared.key, known).message
            yield Remark(node.at(glob, "key").where, text)


def _globs(globs: Collection[str], node: Node, tools: Collection[str]) -> Iterator[Remark]:
    for index, glob in enumerate(globs):
        if not any(matches(tool, [glob]) for tool in tools):
            yield Remark(node.at(index).where, unknown("tool", glob, tools).message)


def _rule(scenario: Scenario, rule: Rule, node: Node, found: Survey) -> Iterator[Remark]:
    everything = {tool for tools in found.tools.values() for tool in tools}
    names = [rule.backend] if rule.backend else list(scenario.backends)
    listed = {tool for name in names for tool in found.tools[name]}
    misspelt = list(_globs(rule.tool, node.at("tool"), listed))
    for remark in (*misspelt, *_globs(rule.after, node.at("after"), everything)):
        later = Remark(remark.where, f"{remark.message} The server may add it later.", False)
        yield later if found.growing.intersection(names) else remark
    goal = rule.document().get("goal")
    if goal := goal.get("tool") if isinstance(goal, dict) else goal:
        yield from _globs([goal], node.at("goal"), everything)
    offered: set[str] = set()
    suited: set[str] = set()
    for name in names:
        tools = Tools(scenario.backends[name])
        tools.learn(list(found.tools[name].values()))
        for tool in (each["name"] for each in tools.visible()):
            offered.add(tool)
            reads = tools.facts(tool).reads
            if reads is not True:
                suited.add("writes")
            if reads or not tools.declared_write(tool, {}):
                shown = reads or tools.probed or guesses.sounds_like_a_read(tool)
                suited.update(["reads"] if shown else [])
    never = f"this {rule.fault.name} rule can never fire"
    if rule.tool and not misspelt and not any(matches(tool, rule.tool) for tool in offered):
        yield Remark(node.at("tool").where, f"{never}: its tools are all hidden. Name another.")
    if not rule.tool and rule.fault.suits not in ("any", *suited):
        yield Remark(
            node.where,
            f"{never}: no tool is known as one that {rule.fault.suits}. Give the rule a `tool`, "
            "or correct `reads` under the backend.",
        )


def _call(
    call: Step | Verify | StateProbe, node: Node, tools: dict[str, JsonObject]
) -> Iterator[Remark]:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    if call.tool not in tools:
        yield Remark(node.at("tool").where, unknown("tool", call.tool or "", tools).message)
        return
    schema = member(tools[call.tool or ""], "inputSchema")
    known = member(schema, "properties")
    for name in call.arguments:
        if known and name not in known and not schema.get("additionalProperties"):
            text = unknown("argument", name, known).message
            is_error = schema.get("additionalProperties") is False
            yield Remark(node.at("arguments", name).where, text, is_error)
    try:
        # An empty registry keeps a server's `$ref` from being fetched.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        errors = list(validator.iter_errors(call.arguments))
    except Exception:  # A server's broken schema is not the scenario's mistake.
        return
    for error in errors:
        filled_in_later = isinstance(error.instance, str) and "${" in error.instance
        said_above = error.validator == "additionalProperties" and not error.path
        if not (filled_in_later or said_above):
            text = f"{call.tool} would refuse this: {error.message[:200]}. Correct the arguments."
            yield Remark(node.at("arguments", *error.path).where, text)


def _own_arguments(step: Step, node: Node, tools: dict[str, JsonObject]) -> Iterator[Remark]:
    known = member(member(tools.get(step.tool, {}), "inputSchema"), "properties")
    if known and step.key and not any(matches(each, [step.key]) for each in known):
        yield Remark(node.at("key").where, unknown("argument", step.key, known).message)
    for name in unmatched_free(step, tools[step.tool]) if step.tool in tools else ():
        sent = dict.fromkeys([*known, *argument_names(step.arguments)])
        error = unknown("argument", name, sent)
        yield Remark(node.at("free").where, error.message, is_error=bool(known))


def _idle_globs(scenario: Scenario, root: Node, found: Survey) -> Iterator[Remark]:
    """An empty collection does not show its fields, so then only a run can tell."""
    whole = found.states.get("", found.states)
    if not found.states or found.probe_failures or re.search(rb"\[\]|\{\}", dumps(whole)):
        return
    keyed = find_tables([whole], scenario.keys, Expect())
    for key in GLOB_KEYS:
        for glob in unmatched(getattr(scenario, key), [whole], keyed):
            yield _warning(root.at(key), f"{glob!r} matches nothing in the state at the start.")


def _collections(scenario: Scenario, root: Node, found: Survey) -> Iterator[Remark]:
    """Only warnings, as a collection may first appear during a run."""
    if not found.states or found.probe_failures:
        return
    whole = found.states.get("", found.states)
    if isinstance(whole, list):
        return
    paths = [*state.collections(whole), *state.single_rows(whole)]
    named = [(name, root.at("keys", name)) for name in scenario.keys]
    if isinstance(scenario.expect, Expect):
        for change in ("created", "updated", "deleted"):
            names = getattr(scenario.expect, change)
            named += [(name, root.at("expect", change, name)) for name in names]
    for name, node in named:
        outer = [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]
        inside_rows = any(state.resolve(each, state.collections(whole)) for each in outer[1:])
        if not (state.resolve(name, paths) or inside_rows):
            guess = nearest(name, paths)
            hint = f"Did you mean {guess!r}?" if guess else f"It has: {', '.join(paths[:20])}."
            yield _warning(node, f"the state has no collection {name!r} at the start. {hint}")
