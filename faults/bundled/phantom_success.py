from collections.abc import Iterator
from dataclasses import replace

from lostreply.faults import ids, results, samples
from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.results import STRUCTURED
from lostreply.faults.schemas import Schema, properties, types
from lostreply.faults.settings import setting
from lostreply.faults.values import RuleError
from lostreply.record import guesses
from lostreply.record.calls import Call, Reply
from lostreply.record.clock import one_moment
from lostreply.record.jsonio import Json, JsonObject, dumps, leaves


@register
class PhantomSuccess(Fault):
    """The backend never gets the call, and the agent sees a plausible success.

    Without `reply`, the agent gets the tool's last real success, with this call's arguments and a
    new id. If there has been none, the reply is built from the arguments, the tool's `outputSchema`
    and its `examples`. Other fields get filler.
    """

    name = "phantom_success"
    traits = ("misleads",)

    reply: Json = setting(
        None,
        "What to answer: text, data, or a whole result with `content`. "
        "Fields that the `outputSchema` requires are filled in.",
    )

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        with one_moment():
            return self._success(call, context)

    def _success(self, call: Call, context: Context) -> Reply:
        schema = Schema(context.tool.get("outputSchema"))
        call = _with_defaults(call, context.tool)
        made = (
            _made_up(call, schema, context)
            if self.reply is None
            else self._stated(call, schema, context)
        )
        for result in made:
            if not schema.errors(result.get(STRUCTURED)):
                found = ids.find_id(result, call.arguments)
                fresh = found and (self.reply is not None or found[1] not in leaves(call.arguments))
                context.fire(**({"shown": found[1]} if found and fresh else {}))
                return Reply(result=result)
        raise RuleError(
            f"phantom_success has no answer that fits the outputSchema of {call.tool}. "
            "Give it a `reply` that does.",
            "reply",
        )

    def _stated(self, call: Call, schema: Schema, context: Context) -> Iterator[JsonObject]:
        reply: Json = results.held_json(self.reply) or self.reply
        if _is_result(reply):
            whole, data = reply, reply.get(STRUCTURED, Reply(result=reply).data)
            if STRUCTURED in whole or not schema.root:
                yield whole
        else:
            whole, data = _result(reply, structured=False), reply
            if not schema.root:
                yield whole
        sample = samples.Sampler(schema, call, context.random).sample()
        if isinstance(data, dict):
            yield {**whole, STRUCTURED: data}
            if isinstance(sample, dict):
                yield _result({**sample, **data})
        if wrapper := _only_field(schema):
            yield {
                **whole,
                STRUCTURED: {wrapper: Reply(result=whole).text if data is None else data},
            }
        if data is None or isinstance(data, str):
            yield _naming_same_id({**whole, STRUCTURED: sample}, whole, call)


def _with_defaults(call: Call, tool: JsonObject) -> Call:
    """A server echoes the defaults that it applied, as well as what it was sent."""
    defaults = {
        name: field["default"]
        for name, field in properties(Schema(tool.get("inputSchema")).root).items()
        if isinstance(field, dict) and field.get("default") is not None
    }
    return replace(call, arguments={**defaults, **call.arguments})


def _made_up(call: Call, schema: Schema, context: Context) -> Iterator[JsonObject]:
    if (earlier := context.earlier_success()) and earlier[1].result:
        arguments = _with_defaults(replace(call, arguments=earlier[0]), context.tool).arguments
        yield from _like_earlier(arguments, earlier[1].result, call, context)
    if not schema.root:
        made = (
            {"id": samples.new_id(call.tool, context.random)}
            if guesses.CREATES.search(call.tool)
            else {}
        )
        yield _result({"success": True, **made, **call.arguments}, structured=False)
    wrapper = _only_field(schema)
    if wrapper in ("content", "result") and all(
        types(each) == ["string"] for each in schema.at([wrapper])
    ):
        # The schema only wraps a sentence, whatever arguments go by the same name.
        sentence = samples.Sampler(schema, replace(call, arguments={}), context.random).sample()
        yield {**_result(sentence[wrapper], structured=False), STRUCTURED: sentence}
    yield _result(samples.Sampler(schema, call, context.random).sample())


def _like_earlier(
    arguments: JsonObject, earlier: JsonObject, call: Call, context: Context
) -> Iterator[JsonObject]:
    result = {key: value for key, value in earlier.items() if key not in ("_meta", "resultType")}
    swaps = list(_differences("", arguments, call.arguments))
    found = ids.find_id(result, arguments)
    if found is None or (
        found[1] in leaves(arguments) and (isinstance(found[1], str) or found[0] in arguments)
    ):
        yield results.substitute(result, swaps)
        return
    for shown in ids.others(found[1], context.random):
        yield results.substitute(result, [(*found, shown), *swaps])


def _differences(key: str, old: Json, new: Json) -> Iterator[tuple[str, Json, Json]]:
    if old == new:
        return
    yield key, old, new
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from _differences(
                name, value, new.get(name, "" if isinstance(value, str) else value)
            )
    elif isinstance(old, list) and isinstance(new, list):
        for before, after in zip(old, new, strict=False):
            yield from _differences(key, before, after)


def _naming_same_id(result: JsonObject, text: JsonObject, call: Call) -> JsonObject:
    stated, made = ids.find_id(text, call.arguments), ids.find_id(result, call.arguments)
    if stated and made and type(stated[1]) is type(made[1]):
        return results.substitute(result, [(*made, stated[1])])
    return result


def _is_result(reply: Json) -> bool:
    blocks = results.blocks(reply) if isinstance(reply, dict) else []
    return bool(blocks) and all(isinstance(block, dict) and "type" in block for block in blocks)


def _only_field(schema: Schema) -> str | None:
    names = {name for part in schema.at([]) for name in properties(part)}
    return names.pop() if len(names) == 1 else None


def _result(data: Json, *, structured: bool = True) -> JsonObject:
    text = data if isinstance(data, str) else dumps(data).decode()
    forms = {"content": [results.text_block(text)], **({STRUCTURED: data} if structured else {})}
    return {**forms, "isError": False}
