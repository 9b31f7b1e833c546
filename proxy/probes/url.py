"""State from an HTTP GET. No message quotes the URL, whose path or query may be a key."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

import httpx2

from lostreply.proxy.probes import output
from lostreply.proxy.probes.errors import ProbeError, too_slow
from lostreply.record.jsonio import Json


async def read(url: str, headers: Mapping[str, str], timeout: float) -> Json:
    """A list that comes in pages is read to its end, by the `Link` header."""
    try:
        async with (
            asyncio.timeout(timeout),
            httpx2.AsyncClient(
                headers={"accept": "application/json, */*;q=0.5"}
                | {name.lower(): value for name, value in headers.items()},
                timeout=None,
                # Loading the certificate store is slow, and plain HTTP never uses it.
                verify=httpx2.URL(url).scheme == "https",
            ) as client,
        ):
            state, following = await _page(client, httpx2.URL(url))
            while following:
                rows, following = await _page(client, following)
                if not (isinstance(state, list) and isinstance(rows, list)):
                    raise ProbeError(
                        "the state URL answers in pages that are not lists. Ask for everything at "
                        "once, or read the state with a `command`."
                    )
                state += rows
            return state
    except TimeoutError:
        raise too_slow("the state URL", timeout) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ProbeError(
            f"cannot fetch the state URL ({type(error).__name__}). Check `url` and `headers` under "
            "`state`, and that the server is up."
        ) from None


async def _page(client: httpx2.AsyncClient, url: httpx2.URL) -> tuple[Json, httpx2.URL | None]:
    response = await client.get(url)
    if not response.is_success:
        advice = "Give the address that it leads to" if response.is_redirect else "Check `url`"
        raise ProbeError(
            f"the state URL answered {response.status_code}. {advice}, and any `headers`.",
            "" if response.is_redirect else response.text,
        )
    following = url.join(response.links["next"]["url"]) if "next" in response.links else None
    if following and (following.scheme, following.netloc) != (url.scheme, url.netloc):
        raise ProbeError("the state URL's next page is on another server, so it was not fetched.")
    page = await asyncio.to_thread(output.of_body, response.content)
    return page, following and following.copy_with(userinfo=url.userinfo)
