import contextlib
import os

import pytest
from anyio.from_thread import start_blocking_portal

from lostreply.cli.backend_options import scenario_for
from lostreply.scenario.loading import load_all
from lostreply.sidecar.serving import running
from lostreply.sidecar.settings import Settings
from tests.support.relay import Rig
from tests.support.sidecar import TOKEN, Ports, Process


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()


@pytest.fixture
def serve(rig):
    """Starts a sidecar in a thread of this process, on real sockets. `.stop()` ends it."""
    with start_blocking_portal() as portal, contextlib.ExitStack() as stacks:

        def start(*names, url=None, **settings):
            scenarios = [scenario_for(None, url=url)] if url else load_all(map(str, names))
            settings = Settings(scenarios=tuple(scenarios), out=rig.out, token=TOKEN, **settings)
            stack = stacks.enter_context(contextlib.ExitStack())
            sidecar = stack.enter_context(portal.wrap_async_context_manager(running(settings)))
            local = [
                each.replace("0.0.0.0", "127.0.0.1")
                for each in (sidecar.control_url, sidecar.mcp_base + "/mcp")
            ]
            ports = stack.enter_context(Ports(*local))
            stack.callback(ports.hang_up)
            ports.sidecar, ports.portal, ports.stop = sidecar, portal, stack.close
            return ports

        yield start


@pytest.fixture
def spawn(rig):
    """Starts the real command."""
    started = []

    def start(*arguments, **env):
        usual = {"HTTP": "0", "CONTROL": "0", "OUT": rig.out, "TOKEN": TOKEN}
        own = {f"LOSTREPLY_{name}": str(value) for name, value in (usual | env).items()}
        started.append(Process(arguments, os.environ | own))
        return started[-1]

    yield start
    for each in started:
        each.process.terminate()
        each.process.communicate()
