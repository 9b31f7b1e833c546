"""Finding the id that a result names, and making up another in the same style."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from random import Random

from lostreply.faults import results
from lostreply.record import guesses
from lostreply.record.jsonio import Json, JsonObject, leaves


def find_id(result: JsonObject, arguments: JsonObject) -> tuple[str, str | int] | None:
    """The key and value of the id that the result is about. The key is "" in a sentence."""
    given = {str(leaf) for leaf in leaves(arguments)}
    found: list[tuple[tuple[int, ...], str, str | int]] = []
    for path, value in results.nodes(result):
        if type(value) not in (str, int) or value == "":
            continue
        key, depth = results.key_of(path), len(results.data_path(path))
        if guesses.sounds_like_an_id(key) or (
            guesses.MAYBE_ID_IN_RESULT.search(key) and re.search(r"\d", str(value))
        ):
            # An id that the agent sent is less likely to be the one that the call made.
            echoed = str(value) in given and (isinstance(value, str) or arguments.get(key) == value)
            plain = key.lower() == "id"
            rank = (
                not (plain and depth == 1),
                echoed,
                not guesses.sounds_like_an_id(key),
                depth,
                not plain,
            )
            found.append((rank, key, value))
        elif isinstance(value, str) and depth <= 1:
            for match in guesses.ID_IN_SENTENCE.finditer(value):
                word = match["named"] or match["number"] or match["shaped"]
                if not any(word in text for text in given):
                    found.append(((True, False, 2), "", word))
    if not found:
        return None
    _, key, value = min(found, key=lambda each: each[0])
    return key, value


def others(real: Json, random: Random) -> Iterator[Json]:
    """Ids that look like `real` and are not it, best first."""
    # A counter jumps well ahead, so that a retry is not given the very id that we made up.
    for jump in (random.randint(11, 60), random.randint(3, 8), 1, -1):
        if isinstance(real, int):
            other: Json = real + jump
        elif not re.fullmatch(guesses.UUID, real) and (
            counted := guesses.COUNTER_ID.fullmatch(real)
        ):
            other = counted[1] + str(abs(int(counted[2]) + jump)).zfill(len(counted[2]))
        else:
            other = _scrambled(real, random)
        if other != real:
            yield other


def _scrambled(real: str, random: Random) -> str:
    prefix = re.match(r"[A-Za-z]{1,8}[_:-](?=.)", real)
    kept = (
        {14, 19} if re.fullmatch(guesses.UUID, real) else set(range(prefix.end() if prefix else 0))
    )
    body = {char for index, char in enumerate(real) if index not in kept and char.isalnum()}
    letters = 6 if body <= set(string.hexdigits) else 26
    alphabets = (string.digits, string.ascii_lowercase[:letters], string.ascii_uppercase[:letters])
    return "".join(
        char
        if index in kept
        else random.choice(next((each for each in alphabets if char in each), char))
        for index, char in enumerate(real)
    )
