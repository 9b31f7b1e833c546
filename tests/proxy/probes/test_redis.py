"""The Redis probe, on a real server."""

import pytest

from lostreply.proxy.probes import ProbeError, read_state
from lostreply.scenario.model import StateProbe
from tests.support import redis_server

pytestmark = pytest.mark.real


async def test_every_type_is_read_and_a_wrong_password_is_not_shown(tmp_path):
    import redis

    def read(url):
        return read_state(StateProbe(redis=url), folder=tmp_path, env={}, call=None)

    with redis_server.running(tmp_path) as url, redis.Redis.from_url(url) as client:
        client.set("s", b"\xff", ex=600)
        client.rpush("l", "b", "a", "b")
        client.hset("h", "f", "v")
        client.sadd("t", "m")
        client.zadd("z", {"m": 1.5, "top": float("inf")})
        client.xadd("x", {"f": "v"}, id="1-1")
        assert await read(url) == {
            "strings": [{"key": "s", "value": "\\xff"}],
            "lists": [{"key": "l", "value": each} for each in "bab"],
            "hashes": [{"key": "h", "field": "f", "value": "v"}],
            "sets": [{"key": "t", "member": "m"}],
            "sorted_sets": [
                {"key": "z", "member": "m", "score": 1.5},
                {"key": "z", "member": "top", "score": "inf"},
            ],
            "streams": [{"key": "x", "id": "1-1", "fields": {"f": "v"}}],
            "expiring": [{"key": "s"}],
        }
        with pytest.raises(ProbeError, match="cannot read Redis") as caught:
            await read(url.replace(redis_server.PASSWORD, "misremembered"))
        assert "misremembered" not in str(caught.value)
