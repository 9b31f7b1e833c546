"""Why the sidecar says no."""

from __future__ import annotations

STATUS = {
    "bad_request": 400,
    "unknown_scenario": 400,
    "bad_rule": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "unknown_run": 404,
    "method_not_allowed": 405,
    "run_finished": 409,
    "run_open": 409,
    "too_large": 413,
    "too_many_runs": 429,
    "internal": 500,
    "backend_failed": 502,
    "unavailable": 503,
    "disk_full": 507,
}
_RETRY = {"retry-after": "5"}


class Refusal(Exception):
    def __init__(self, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = STATUS[code]
        self.headers = headers or (_RETRY if self.status in (429, 503) else {})
