"""Finds the credentials in a command, a URL or an environment, and takes them out of text.

This is the one place that knows what a credential looks like. A `Redactor` hides what is found
here from a run's files, and `printable` from everything else that we say.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

MASK = "***"
Span = tuple[int, int]

# The patterns are compiled when a text first needs one, which the usual start-up never does.
_STEMS = ("token", "secret", "pass", "pwd", "credential", "auth", "cookie", "key", "sig", "pat")
_SURELY_NAMED = r"(?:token|secret|passw(?:or)?d|passphrase|authorization|cookie|api_?key|_pass)$"
_PERHAPS_NAMED = (
    r"token|secret|passw|passphrase|credential|authoriz|cookie|apikey|_pwd$"
    r"|(?:^|_)(?:key|pass|auth|pat|sig|signature)$"
)
_NAMES_A_PLACE = ("file", "path", "dir", "url", "uri", "endpoint", "env")
_SCHEME = r"(?i:(?:bearer|basic|token|apikey) +)?+"
_NAME = r"""(?<![\w.-])([\w.-]{1,80}+)(\\?["']?[ \t]*+[=:](?!//)[ \t]*+| ++(?!-))"""
_QUOTED_VALUE = rf"""(\\?["']){_SCHEME}((?:\\.|[^\\])*?)\1"""
_HEADER_VALUE = rf"""(){_SCHEME}([^"'\n]+)"""
_BARE_VALUE = rf"""(){_SCHEME}([^\s"'&;,\[{{][^\s"'&;]*)"""
_URL = r"""://[^\s"<>]+"""
_PASSWORD = r"://[^/:?#\s]*+:(?!\d*+[/?#,]|[:\da-fA-F]*\])([^?]+|.+)@"
_RANDOM = r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{16}"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ISSUED = r"(?:(?:[sr]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm)[_-]|eyJ|AKIA|AIza)[\w.-]{16,}"

_remembered: set[str] = set()
_plain_options: set[str] = set()


def _words(name: str) -> str:
    """`apiKey`, `--api-key` and `API_KEY` are one name."""
    if not (name.isupper() or name.islower()):
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return name.lower().replace("-", "_").replace(".", "_")


def _hints(text: str) -> bool:
    return any(map(text.lower().__contains__, _STEMS))


def is_secret_name(name: str) -> bool:
    """Whether a variable, an option, a header or a setting is named like a credential."""
    words = _words(name) if _hints(name) else ""
    if not words or words.endswith(_NAMES_A_PLACE) or words.startswith("__no_"):
        return False
    return bool(re.search(_PERHAPS_NAMED, words))


def is_distinctive(value: str) -> bool:
    """Whether it can be searched for. A word such as `dummy` is also in results, by chance."""
    return len(value) >= (12 if value.isalpha() else 8)


def _is_secret(name: str, value: str) -> bool:
    if not is_secret_name(name) or value.lower() in ("", "true", "false", "none"):
        return False
    return is_distinctive(value) or bool(re.search(_SURELY_NAMED, _words(name)))


def in_urls(text: str, *, paths: bool = False) -> Iterator[Span]:
    """Where the URLs in `text` hold one. With `paths`, a random part of a path counts."""
    for url in re.finditer(_URL, text) if "://" in text else ():
        start, end = url.start(), url.start() + len(url[0].rstrip("'.,)"))
        if "@" in url[0]:
            if password := re.compile(_PASSWORD).match(text, start, end):
                yield password.span(1)
            user = re.compile(r"://([^/:@]+)(?::[^/]*)?@").match(text, start, end)
            if user and (re.search(_RANDOM, user[1]) or re.fullmatch(_ISSUED, user[1])):
                yield user.span(1)
        if "=" in url[0]:
            for pair in re.compile(r"[?&;#]([\w.-]+)=([^&;#]+)").finditer(text, start, end):
                if _is_secret(pair[1], pair[2]) or (paths and re.search(_RANDOM, pair[2])):
                    yield pair.span(2)
        on_the_web = text.endswith(("http", "https", "ws", "wss"), 0, start)
        if paths and on_the_web and max(map(len, url[0].split("/")[3:]), default=0) >= 16:
            for part in re.compile(r"/([\w+=:-]{16,}+)(?![^/?#])").finditer(text, start + 3, end):
                if re.search(f"{_RANDOM}|{_UUID}", part[1]):
                    yield part.span(1)


def _in_settings(text: str) -> Iterator[Span]:
    """As in `NAME=V`, `--name V`, `Name: V` and `"name": "V"`, however they are nested."""
    done = 0
    for pair in re.finditer(_NAME, text) if _hints(text) else ():
        name, spaced = pair[1], pair[2].isspace()
        if pair.end() < done or (spaced and not name.startswith("-")):
            continue
        name = "password" if name.lower() == "pwd" and pair.start() else name
        if is_secret_name(name):
            is_header = ":" in pair[2] and text[pair.start() - 1 : pair.start()] in (
                "",
                "=",
                "'",
                '"',
            )
            plain = _HEADER_VALUE if is_header and pair[2][0] == ":" else _BARE_VALUE
            found = (re.compile(each).match(text, pair.end()) for each in (_QUOTED_VALUE, plain))
            if (value := next(filter(None, found), None)) and _is_secret(name, value[2]):
                done = value.end(2)
                yield value.span(2)
    if "earer " in text:
        for bearer in re.finditer(r"[Bb]earer +([\w.~+/=-]+)", text):
            if is_distinctive(bearer[1]):
                yield bearer.span(1)


def spans(text: str, name: str = "") -> list[Span]:
    """Where a setting holds credentials, in order. `name` is its option or its variable."""
    found = [*in_urls(text, paths=True), *_in_settings(text)]
    if _is_secret(name, text):
        scheme = re.match(_SCHEME, text) if " " in text else None
        found.append((scheme.end() if scheme else 0, len(text)))
    elif (name in ("-u", "--user") and (login := re.fullmatch(r"[^:]+:(?!\d+$)(.+)", text))) or (
        "@tcp(" in text and (login := re.match(r"[^:]+:(.+)@tcp\(", text))
    ):
        found.append(login.span(1))
    elif len(text) >= 19 and "/" not in text and (key := re.search(rf"(?:^|=)({_ISSUED})$", text)):
        found.append(key.span(1))
    return joined(each for each in found if "${" not in text[slice(*each)])


def joined(found: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap made one."""
    merged: list[Span] = []
    for start, end in sorted(found):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _replaced(text: str, found: Sequence[Span], stand_in: Callable[[str], str]) -> str:
    for start, end in reversed(found):
        text = text[:start] + stand_in(text[start:end]) + text[end:]
    return text


def _with_options(argv: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each argument, and the option whose value it is."""
    for before, argument in zip(["", *argv], argv, strict=False):
        is_option = before.startswith("-") and "=" not in before and " " not in before
        yield argument, before if is_option and not argument.startswith("-") else ""


def masked_arguments(
    argv: Sequence[str], stand_in: Callable[[str], str] = lambda _: MASK
) -> list[str]:
    """Each credential is replaced where it stands, so also one too short to search for."""
    return [_replaced(each, spans(each, option), stand_in) for each, option in _with_options(argv)]


def forms(secret: str) -> set[str]:
    """The spellings to search for: a server may quote a password as it decoded it."""
    found = {secret}
    if "%" in secret:
        from urllib.parse import unquote

        found.add(unquote(secret))
    return set(filter(is_distinctive, found))


def in_setting(text: str, name: str = "") -> set[str]:
    """The credentials in one value that can be searched for elsewhere."""
    found = [text[slice(*each)] for each in spans(text, name)]
    # A UUID in a URL's path may as well be the id of a row.
    found = [each for each in found if not (f"/{each}" in text and re.fullmatch(_UUID, each))]
    return {form for each in found for form in forms(each)}


def in_arguments(argv: Sequence[str]) -> set[str]:
    return {secret for each in _with_options(argv) for secret in in_setting(*each)}


def in_environment(variables: Mapping[str, str]) -> set[str]:
    found: set[str] = set()
    for name, value in variables.items():
        if name.startswith("OTEL_") and name.endswith("_HEADERS"):
            for pair in value.replace("%20", " ").split(","):
                found |= in_setting(pair.partition("=")[2].strip(), "token")
        elif is_secret_name(name) or any(map(value.__contains__, ("://", "=", '"', "@"))):
            found |= in_setting(value, name)
    return found


def remember(secrets: Iterable[str]) -> None:
    """Keep these out of whatever this process prints from now on."""
    _remembered.update(filter(is_distinctive, secrets))


def set_plain_options(options: Iterable[str]) -> None:
    """This command's own options that take no credential, even if named like `--min-pass`."""
    _plain_options.clear()
    _plain_options.update(options)


def _own_arguments() -> Iterator[str]:
    """Without the names of plain options. Their values stay, as one may be a URL or a command."""
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    for argument in sys.argv[:end]:
        option, _, value = argument.partition("=")
        yield value if option in _plain_options and is_secret_name(option) else argument
    yield from sys.argv[end:]


def without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def without_given(text: str) -> str:
    """Quicker than `printable`, for data that is no message."""
    return without(text, _remembered)


def printable(text: str) -> str:
    """`text` without the credentials that this process was given, or any that look like one."""
    given = _remembered | in_environment(os.environ) | in_arguments([*_own_arguments()])
    text = without(text, given)
    values = ((start, text[start:end].rstrip(".,")) for start, end in _in_settings(text))
    named = ((start, start + len(value)) for start, value in values if _is_no_prose(value))
    found = (each for each in (*in_urls(text), *named) if "${" not in text[slice(*each)])
    return _replaced(text, joined(found), lambda _: MASK)


def _is_no_prose(value: str) -> bool:
    """Our own messages say such things as `token: this is empty` and `--api-key VALUE`."""
    return is_distinctive(value) and " " not in value and any(map(str.isdigit, value))
