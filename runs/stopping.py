"""A run's stop conditions. Only a run that has one imports this, or pays for it."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.recorder import Recorder
from lostreply.record.clock import now
from lostreply.record.history import reply_in
from lostreply.record.jsonio import canonical
from lostreply.record.reader import DAMAGE, StoredEvent, parse_event
from lostreply.record.switch import Off
from lostreply.scenario.model import StopWhen

_REMEMBERED = 10_000
_HEALTH_TIMEOUT = 2.0


@dataclass(slots=True)
class _Write:
    identity: bytes
    """Equal for the same tool and arguments."""
    safe_to_repeat: bool
    effects: int = 0
    """Those that are not counted yet, as no fault has hit it."""


class Duplicates:
    """Counts how often a write that met a fault has taken effect again.

    Grading needs the whole record and `expect`. This has to answer between two calls.
    """

    def __init__(self, is_safe_to_repeat: Callable[[StoredEvent], bool]) -> None:
        self.count = 0
        self._is_safe_to_repeat = is_safe_to_repeat
        self._probed = False
        self._writes: dict[int, _Write] = {}
        self._faulted: dict[bytes, int] = {}
        """By identity, how often it has taken effect."""

    def add(self, event: StoredEvent) -> None:
        write = self._writes.get(event.get("call", 0))
        match event["event"]:
            case "request" if event["write"] and event.get("kind") != "guessed_read":
                asked = canonical([event.get("backend"), event["tool"], event["arguments"]])
                write = _Write(hashlib.sha256(asked).digest(), self._is_safe_to_repeat(event))
                self._writes[event["call"]] = write
            case "fault" if write:
                self._faulted.setdefault(write.identity, 0)
                self._took_effect(write, 0)
            case "execute" if write and not (self._probed or write.safe_to_repeat):
                if (reply := reply_in(event)) and reply.ok and not reply.interim:
                    self._took_effect(write, 1)
            case "state":
                self._probed = True
                for call, _ in event["executions"] if event.get("edits") else ():
                    if call in self._writes:
                        self._took_effect(self._writes[call], 1)
        for kept in (self._writes, self._faulted):
            if len(kept) > _REMEMBERED:
                del kept[next(iter(kept))]  # type: ignore[arg-type]

    def _took_effect(self, write: _Write, times: int) -> None:
        write.effects += times
        if (before := self._faulted.get(write.identity)) is not None:
            after = self._faulted[write.identity] = before + write.effects
            self.count += max(after, 1) - max(before, 1)
            write.effects = 0


class StopConditions:
    def __init__(
        self,
        conditions: StopWhen,
        recorder: Recorder,
        backends: Mapping[str, RunningBackend],
        stop: Callable[[str, Off], None],
    ) -> None:
        """`stop` is given the name of the condition that was met, and what to say of it."""
        self._conditions, self._recorder = conditions, recorder
        self._backends, self._stop = backends, stop
        self._duplicates = Duplicates(self._is_safe_to_repeat)
        self._errors: deque[bool] = deque(maxlen=conditions.error_window)
        self._polling: asyncio.Task[None] | None = None
        if conditions.duplicates or conditions.error_rate:
            recorder.journal.listeners.append(self._take)

    def _is_safe_to_repeat(self, request: StoredEvent) -> bool:
        facts = self._backends[request.get("backend", "")].tools.facts(request["tool"])
        return facts.idempotent or facts.key in request["arguments"]

    def _take(self, line: bytes, own: bool) -> None:
        """It goes by the record's lines, so that the calls of every process count."""
        event = parse_event(line)
        with contextlib.suppress(*DAMAGE):
            if self._conditions.duplicates:
                self._duplicates.add(event)
            if event["event"] == "execute":
                reply = reply_in(event)
                self._errors.append(reply is None or not reply.ok)
            elif event["event"] == "switch" and event["on"]:
                self._duplicates.count = 0
                self._errors.clear()
        if own and event["event"] in ("execute", "state", "fault") and self._met():
            asyncio.get_running_loop().call_soon(self.enforce)  # This line is not written yet.

    def _met(self) -> tuple[str, str] | None:
        conditions, count = self._conditions, self._duplicates.count
        if not self._in_force:
            return None
        if conditions.duplicates and count >= conditions.duplicates:
            return "duplicates", f"duplicate writes have reached {count}"
        errors, window = self._errors.count(True), conditions.error_window
        if conditions.error_rate and errors / window >= conditions.error_rate:
            return (
                "error_rate",
                f"the backend failed {errors} of its last {len(self._errors)} calls",
            )
        return None

    @property
    def _in_force(self) -> bool:
        state = self._recorder.state
        return state.recording and not state.switch.why_off(now())

    def enforce(self) -> None:
        if met := self._met():
            self._stop_for(*met)

    def _stop_for(self, condition: str, seen: str) -> None:
        message = f"The stop condition `{condition}` turned all faults off: {seen}."
        self._stop(condition, Off("stop_condition", message))

    async def start(self) -> None:
        """The first look comes before the first call, so a sick backend gets no fault at all."""
        if self._conditions.health and not self._polling:
            self._polling = asyncio.create_task(self._poll())
            await self._check_health()

    def close(self) -> None:
        if self._polling:
            self._polling.cancel()

    async def _poll(self) -> None:
        while not self._recorder.state.ended:
            await asyncio.sleep(self._conditions.health_every)
            await self._check_health()

    async def _check_health(self) -> None:
        seen = self._in_force and await _ill_health(self._conditions.health or "")
        if seen and self._in_force:
            self._stop_for("health", seen)


async def _ill_health(url: str) -> str | None:
    """No message quotes the URL, whose path or query may be a key."""
    import httpx2

    try:
        # Loading the certificate store is slow, and plain HTTP never uses it.
        client = httpx2.AsyncClient(timeout=None, verify=httpx2.URL(url).scheme == "https")
        async with asyncio.timeout(_HEALTH_TIMEOUT), client, client.stream("GET", url) as response:
            return None if response.is_success else f"its URL answered {response.status_code}"
    except TimeoutError:
        return f"its URL gave no answer in {_HEALTH_TIMEOUT:g} s"
    except Exception as error:  # A check that cannot be made must not leave the faults on.
        return f"its URL could not be fetched ({type(error).__name__})"
