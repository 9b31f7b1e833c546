import math
from collections import Counter
from collections.abc import Iterator
from typing import Literal, TypeVar

from lostreply.faults import results
from lostreply.faults.base import Context, Fault, Forward, Outcome
from lostreply.faults.registry import register
from lostreply.faults.schemas import Output
from lostreply.faults.settings import setting
from lostreply.faults.values import Count
from lostreply.record import guesses
from lostreply.record.calls import Call
from lostreply.record.jsonio import Json, JsonObject, canonical, leaves

T = TypeVar("T")


@register
class PartialResult(Fault):
    """The backend executes the call, and the agent gets a list with items silently missing.

    A count beside the list is lowered to match. A result with no list in its data loses text
    blocks, or else lines.
    """

    name = "partial_result"
    traits = ("misleads",)
    suits = "reads"

    drop: Count | None = setting(None, "How many items go missing. By default half, rounded up.")
    pick: Literal["last", "first", "random"] = setting("last", "Which items go missing.")
    path: str | None = setting(None, "The list's field. By default the longest outermost list.")

    async def apply(self, call: Call, forward: Forward, context: Context) -> Outcome:
        reply = await forward()
        if not reply.ok or reply.result is None:
            return reply
        output = Output(context.tool, reply.result)
        for edited, dropped in self._edits(reply.result, context):
            if output.accepts(edited):
                context.fire(dropped=dropped)
                return reply.edited(edited)
        return reply

    def _edits(self, result: JsonObject, context: Context) -> Iterator[tuple[JsonObject, int]]:
        lists = [
            (len(results.data_path(path)), node)
            for path, node in results.nodes(result)
            if isinstance(node, list)
            and node
            and self.path in (None, results.spelt(path), results.key_of(path))
        ]
        texts = results.texts(result)
        if self.path is None and len(texts) > 1 and results.STRUCTURED not in result:
            kept, gone = self._split([text for _, text in texts], context)
            yield _without_blocks(result, gone), len(gone)
        for _, items in sorted(lists, key=lambda each: (each[0], -len(each[1])))[:20]:
            for most in (None, 1):
                kept, gone = self._split(items, context, most)
                yield _without_items(result, items, kept, gone), len(gone)
        if self.path is None and len(texts) == 1 and results.held_json(text := texts[0][1]) is None:
            lines = text.rstrip("\n").split("\n")
            if len(lines) > 1:
                kept, gone = self._split(lines, context)
                short = "\n".join(kept) + text[len(text.rstrip("\n")) :]
                yield (
                    results.rewrite(result, lambda _, node: short if node == text else node),
                    len(gone),
                )

    def _split(
        self, items: list[T], context: Context, most: int | None = None
    ) -> tuple[list[T], list[T]]:
        count = most or min(self.drop or math.ceil(len(items) / 2), len(items))
        order = list(range(len(items)))
        if self.pick == "random":
            context.random.shuffle(order)
        gone = set(order[:count] if self.pick == "first" else order[-count:])
        kept = [item for index, item in enumerate(items) if index not in gone]
        return kept, [items[index] for index in sorted(gone)]


def _without_items(
    result: JsonObject, items: list[Json], kept: list[Json], gone: list[Json]
) -> JsonObject:
    shown = {str(leaf) for leaf in leaves(kept)}
    telling = {str(leaf) for leaf in leaves(gone) if type(leaf) in (str, int)} - shown - {""}
    sentences = {text for _, text in results.texts(result) if results.held_json(text) is None}
    mention = results.word_pattern(list(telling)) if telling and sentences else None

    def change(key: str, node: Json) -> Json:
        if node == items:
            return kept
        if isinstance(node, dict) and items in node.values():
            tallies = {
                name: len(kept)
                for name in node
                if guesses.COUNT_FIELD.search(name) and node[name] == len(items)
            }
            return {name: kept if each == items else each for name, each in node.items()} | tallies
        if mention and isinstance(node, str) and node in sentences:
            return "\n".join(line for line in node.split("\n") if not mention.search(line))
        return node

    return results.rewrite(_without_blocks(result, gone), change)


def _without_blocks(result: JsonObject, gone: list[Json]) -> JsonObject:
    """Some servers give each item of a list a text block of its own."""
    left = Counter(canonical(results.held_json(item) or item) for item in gone)
    content = list(results.blocks(result))
    for path, text in reversed(results.texts(result)):
        for form in (canonical(results.held_json(text) or text), text.encode("utf-8", "replace")):
            if left[form]:
                left[form] -= 1
                del content[int(str(path[1]))]
                break
    return {**result, "content": content}
