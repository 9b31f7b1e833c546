"""State from PostgreSQL, read in one read-only snapshot."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

from lostreply.proxy.probes.errors import ProbeError
from lostreply.record.jsonio import Json, JsonObject, loads

if TYPE_CHECKING:
    from psycopg import Connection

_SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://")
_WHOLE_TABLE = re.compile(r'SELECT \* FROM ((?:"[^"]*"\.?)+)')
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789.", b"0000000000")
_BATCH = 256

# A search_path in the URL is how one run is kept from the next, so it also bounds the state.
_TABLES = """
SELECT CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text
            ELSE n.nspname || '.' || c.relname END,
       format('SELECT * FROM %s %I.%I', CASE c.relkind WHEN 'r' THEN 'ONLY' END,
              n.nspname, c.relname) || coalesce(' ORDER BY ' || (
           SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum)
           FROM pg_index i
           JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY (i.indkey)
           WHERE i.indrelid = c.oid AND i.indisprimary), '')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
  AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
  AND (n.nspname = ANY (current_schemas(false))
       OR (SELECT source FROM pg_settings WHERE name = 'search_path') <> 'client')
ORDER BY 1
"""

# With this off, a query that a policy would filter fails, where it would have shown too few rows.
_NO_POLICIES = """
SELECT set_config(name, 'off', true) FROM pg_settings
WHERE name = 'row_security' AND source <> 'client'
"""

# The tables below one, from the first on each branch that is itself among those to be read.
_READ_ELSEWHERE = """
WITH RECURSIVE below (oid, listed) AS (
    SELECT to_regclass(%s)::oid, false
    UNION SELECT inhrelid, listed OR inhrelid IN (SELECT to_regclass(unnest(%s::text[])))
    FROM pg_inherits JOIN below ON inhparent = below.oid)
SELECT string_agg(oid::text, ', ') FROM below WHERE listed
"""

_HOW_TO_READ = (
    "Connect as a role that may see every row. To read only what row-level security shows, add "
    "`options=-crow_security%3Don` to the URL"
)


def is_url(database: str) -> bool:
    return bool(_SCHEME.match(database))


def read(
    url: str, queries: Mapping[str, str], timeout: float, unread: dict[str, str]
) -> JsonObject:
    """Without `queries`, a table that the role may not read in full goes into `unread`."""
    try:
        import psycopg
    except ImportError:
        raise ProbeError(
            "reading PostgreSQL needs an extra. Install it: pip install 'lostreply[postgres]'"
        ) from None

    subject = "connect to PostgreSQL. Check the URL under `state`"
    try:
        with psycopg.connect(
            _SCHEME.sub("postgresql://", url, count=1),
            connect_timeout=max(2, round(timeout)),
            client_encoding="utf8",
        ) as database:
            database.read_only = True
            database.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            limit = str(max(1, round(timeout * 1000)))
            database.execute("SELECT set_config('statement_timeout', %s, true)", [limit])
            database.execute("SET LOCAL TimeZone = 'UTC'")
            database.execute(_NO_POLICIES)
            state = {}
            wanted = _each_row_once(database, queries) or dict(database.execute(_TABLES))
            for name, query in wanted.items():
                subject = f"read {name!r} from PostgreSQL. Check `tables` or `queries`"
                try:
                    with database.transaction():
                        state[name] = _rows(database, query)
                except psycopg.errors.InsufficientPrivilege as error:
                    if queries or len(unread) == len(wanted) - 1:
                        subject = f"read {name!r} from PostgreSQL. {_HOW_TO_READ}"
                        raise
                    unread[name] = error.diag.message_primary or "permission denied"
            return state
    except (psycopg.Error, UnicodeError) as error:
        raise ProbeError(f"cannot {subject}.", str(error)) from None


def _each_row_once(database: Connection, queries: Mapping[str, str]) -> dict[str, str]:
    """Where `tables` names both a table and one that inherits from it, the rows are the heir's."""
    whole = {name: m[1] for name, query in queries.items() if (m := _WHOLE_TABLE.fullmatch(query))}
    narrowed = dict(queries)
    for name, table in whole.items() if len(whole) > 1 else ():
        for (heirs,) in database.execute(_READ_ELSEWHERE, [table, list(whole.values())]):
            narrowed[name] += f" WHERE tableoid NOT IN ({heirs})" if heirs else ""
    return narrowed


def _rows(database: Connection, query: str) -> list[Json]:
    # The server writes the JSON, as it knows every type. Asking for binary results also makes it
    # refuse a second statement.
    wrapped = f"SELECT to_json(t.*)::text FROM ({query.strip().rstrip(';')}\n) AS t"
    cursor = database.execute(wrapped, binary=True)
    rows: list[Json] = []
    while batch := [row for (row,) in cursor.fetchmany(_BATCH)]:
        if _has_many_digits(together := f"[{','.join(batch)}]"):
            rows += (_EXACT.decode(row) if _has_many_digits(row) else loads(row) for row in batch)
        else:
            rows += loads(together)
    return rows


def _has_many_digits(text: str) -> bool:
    return b"0" * 17 in text.encode().translate(_DIGITS_TO_ZERO)


def _number(digits: str) -> float | str:
    """A number that a float would round is kept as text."""
    number = float(digits)
    return number if Decimal(repr(number)) == Decimal(digits) else digits


_EXACT = json.JSONDecoder(parse_float=_number, parse_int=loads)
