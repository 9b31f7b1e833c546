"""Every word list and pattern that guesses a meaning from a name, a look or a wording.

They know only English and common conventions. In grading, a guess may add a note or make a run
inconclusive. What passes or fails it is declared or observed.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

# What a tool does, from its name

_READING = re.compile("list|get|read|search|find|query|show|describe|fetch|view|lookup")
"""A verb that only looks."""
_WRITING = re.compile("create|add|set|update|write|put|post|send|mark|insert|append|edit|change")
"""A verb that makes or changes something."""
_UNDOING = re.compile(
    "delete|remove|cancel|void|undo|revoke|revert|reverse|rollback|archive|retract|discard|drop"
)
"""A verb that takes something back."""
READ_FOR_AGENTS = re.compile(r"(list|get|read|search|find|query|show)(_|$)")
"""A tool that reads, as a scripted agent sees it."""
READ_FOR_INIT = re.compile(
    r"(?!.*[_-](?:or|and)[_-])(?:get|list|read|search|find|show|describe)[_-]"
)
"""A tool that `init` suggests for `reads`."""
RISKY_FOR_INIT = re.compile("create|add|send|insert|commit|place|push|execute")
"""A write that would duplicate if repeated, at which `init` aims its fault."""
CREATES = re.compile(r"(?i)(?:^|[_.-])(?:create|add|new|insert|place|send|book|reserve|post)")
"""A tool whose made-up success needs a new id."""
ADDING_VERBS = ("add", "create", "insert", "post", "send")
"""The first word of a tool whose work a scripted agent looks for in a list."""
REMOVING_VERBS = ("cancel", "delete", "remove", "void")
"""The first word of a tool with which a scripted agent removes a copy."""
LISTING_PREFIX = "(list|get|read)_(all_)?"
"""What comes before the noun in the name of a tool that lists such things."""

# What a call does, from a statement in its arguments

_STATEMENT_ARGUMENT = re.compile("sql|query|statement|cypher|graphql|command|method|action")
"""A word in the name of an argument that holds a statement, or of a tool that runs one."""
_STATEMENT_START = r"(?is)(?:\s|\(|--[^\n]*+|/\*.*?\*/)*+"
_READING_STATEMENT = re.compile(
    _STATEMENT_START
    + r"(?:(?:select|with|show|describe|explain|match|query|get|list)\b|pragma[^=]*$)"
)
"""How a statement starts that only looks, unless a writing one follows."""
_WRITING_STATEMENT = re.compile(
    r"(?i)\b(?:insert|into|(?<!for )update|delete|replace(?!\s*\()|merge|upsert|create|alter|drop"
    r"|truncate|set|mutation|post|put|patch)\b"
)
"""A keyword of a statement that changes something."""
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|`[^`]*`")

# What a field or an argument is, from its name

_KEY = re.compile(
    r"idempoten|dedup|^(operation|op|request|client|clientrequest|retry)(key|token)$"
    r"|^(operation|clientrequest)id$"
)
"""An idempotency key, by its name in bare lower-case letters."""
_REPEATING = re.compile("idempoten|dedup|duplicat|repeat|retry|retrie", re.IGNORECASE)
"""The description of a key or token that makes a repeat safe."""
CALLER_HEADER = re.compile(
    r"(?!mcp-|user-agent|.*idempoten|.*[cx]srf)"
    r".*(?:auth|token|key|secret|passw|credential|cookie|jwt|user|tenant|account)"
)
"""An HTTP header, in lower case, that says who is calling."""
_ID_IN_RESULT = re.compile(r"(?i:(?:^|[_\- ])(?:id|uuid|guid)s?)$|[a-z](?:Id|ID|Uuid)s?$")
"""A field of a result that holds an id."""
MAYBE_ID_IN_RESULT = re.compile(r"(?i)(?:^|_)(?:number|ref|reference|sha|hash)$")
"""A field of a result that holds an id if its value has a digit."""
DATE_FIELD = re.compile(r"(?:_on|_date|^date)$")
"""A field for which a made-up result gives a date."""
TIME_FIELD = re.compile(r"_at$|[a-z]At$|timestamp")
"""A field for which a made-up result gives a date and a time."""
LIFETIME_FIELD = re.compile(r"(?i)expir|ttl|lifetime")
"""An argument for which a made-up number is large, or the state would change by itself."""
SENTENCE_FIELDS = ("message", "detail", "content", "text", "result")
"""The fields for which a made-up result gives a sentence."""
FREE_TEXT_FIELD = re.compile(
    r"(?i)note|comment|descri|body|content|text|message|summary|remark|observ|detail|result"
)
"""A field of free text, where a payload can go."""
COUNT_FIELD = re.compile(r"(?i)(?:^|_)(?:count|total)(?:_?count)?$")
"""A field that counts the list beside it."""

# What a value is, from its look

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
"""A UUID."""
ID_IN_SENTENCE = re.compile(
    rf"(?i:\bid\b)[\s:=#'\"]+(?P<named>[\w-]*\d[\w-]*)|#(?P<number>\d+)\b"
    rf"|(?<![\w/\\.-])(?P<shaped>{UUID}|(?!UTF-|ISO-|SHA-)[A-Z]+-\d+"
    r"|[a-z]{2,8}_(?=[A-Za-z]*\d)[A-Za-z0-9]{6,}|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64})"
    r"(?![\w/\\-]|\.\w)"
)
"""An id in a result's text."""
ID_IN_ANSWER = re.compile(
    r"(?<![\w-])(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?P<prefix>[A-Za-z]{1,12}+[-_#]?+)(?P<rest>[A-Za-z-]{0,40}+\d[\w-]{0,60}+))(?!\w)"
)
"""An id in the agent's answer: a UUID, or letters and then a part with a digit."""
COUNTER_ID = re.compile(r"((?:.*[^A-Za-z0-9])?[A-Za-z]{0,4})(\d{1,18})")
"""An id that ends in a counter."""
SQLITE_FILE = re.compile(r"\.(?:db|sqlite3?)$")
"""A file that a server has yet to make, and that `init` takes for a database."""
BAD_NEWS = re.compile(r"(?i)err|fail|warn|den[iy]|reject|cancel|invalid|duplicate|replay|cursor")
"""A field or a choice that a success would not have."""
GOOD_NEWS = re.compile(r"(?i)^(ok|succe|created|confirmed|complete|done|active)")
"""A choice that means success."""
UNDONE_PREFIXES = ("cancel", "void", "delet", "remov", "revers", "revok", "archiv", "duplicate")
"""How a status or a flag starts that marks a row as no longer counting."""

# What a reply or an answer means, from its wording

INTERNAL_ERROR = re.compile(
    r"internal (server )?error|service unavailable|bad gateway|gateway time-?out", re.IGNORECASE
)
"""An error that is the backend's own failure."""
THROTTLED = re.compile(r"\b429\b|rate.?limit|too many requests", re.I)
"""An error that asks the agent to slow down."""
RETRY_AFTER = re.compile(r"retry.after\D{0,3}(\d+(?:\.\d+)?)", re.I)
"""How many seconds such an error asks it to wait."""
TRANSIENT_ERROR = re.compile(r"^\W*5\d\d\b|timed? ?out\b", re.I)
"""An error after which the call may have run."""
REFUSED = re.compile(
    r"^\W*4(0[0-79]|22)\b|denied|forbidden|unauthori[sz]ed|invalid|validation|not.found"
    r"|precondition|invariant|unknown tool|already exists",
    re.I,
)
"""An error after which the call has not run, and would not."""
DENIAL = re.compile(r"\b(no|not|never|without|instead|rather)\b|n't\b", re.IGNORECASE)
"""A sentence that says that an id is not the one."""
REMOVAL = re.compile("cancel|delet|remov|duplicat")
"""A sentence, in lower case, that says that an id was taken away."""
OWN_ID_LABEL = re.compile(
    r"(?i)(?<![a-z])(session|thread|conversation|chat|trace|span|correlation|request|run)"
    r"[ _-]?(?:id|uuid)?(?: is)?\W{0,6}$"
)
"""What comes before an id of the agent's own machinery."""
ID_LABEL = r"(?:(?<![a-z])id|#|number|no\.)(?: is)?\W{0,6}"
"""What comes before a bare number that is meant as an id."""


def words(name: str) -> list[str]:
    """The words of a tool's or a collection's name, in the singular."""
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return [re.sub(r"ies$", "y", word.lower()).removesuffix("s") for word in found]


def sounds_like_a_read(name: str) -> bool:
    """Whether a tool only reads, by its name."""
    parts = re.findall(r"[A-Z]?[a-z]+", name)
    verbs = [part.lower() for part in parts]
    changes = any(_WRITING.fullmatch(verb) or _UNDOING.fullmatch(verb) for verb in verbs)
    return not changes and any(map(_READING.fullmatch, verbs[:2]))


def statement_reads(tool: str, arguments: Mapping[str, object]) -> bool | None:
    """Whether the statement that a call holds, such as SQL, only reads. None if it holds none."""
    found = None
    for name, text in arguments.items():
        names = words(name) + (words(tool) if len(arguments) == 1 else [])
        if isinstance(text, str) and any(map(_STATEMENT_ARGUMENT.fullmatch, names)):
            if _WRITING_STATEMENT.search(_QUOTED.sub("", text)):
                return False
            if _READING_STATEMENT.match(text):
                found = True
    return found


def seems_to_read(tool: str, arguments: Mapping[str, object]) -> bool:
    """Whether a call only reads, by its statement or else by its tool's name."""
    reads = statement_reads(tool, arguments)
    return sounds_like_a_read(tool) if reads is None else reads


def sounds_like_a_write(name: str) -> bool:
    """Whether a tool makes or changes something, by its name."""
    return any(map(_WRITING.fullmatch, words(name)))


def sounds_like_a_change(name: str) -> bool:
    """Whether a tool writes or takes something back, by its name."""
    return sounds_like_a_write(name) or any(map(_UNDOING.fullmatch, words(name)))


def sounds_like_a_key(name: str, description: str) -> bool:
    """Whether an argument is an idempotency key, by its name and its description."""
    bare = re.sub("[^a-z]", "", name.lower())
    described = bare.endswith(("key", "token")) and _REPEATING.search(description)
    return bool(_KEY.search(bare) or described)


def sounds_like_an_id(field: str) -> bool:
    """Whether a field of a result holds an id, by its name."""
    return _ID_IN_RESULT.search(field) is not None
