"""Drives a sidecar's two ports. Every control response is checked against the OpenAPI text."""

import json
import re
import subprocess

import httpx2
import jsonschema

from lostreply.sidecar import openapi
from tests.support.relay import LOSTREPLY, PATIENCE, HttpClient, call

TOKEN = "control-token-for-tests"
BOOKING = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}
API = openapi.document()


def check_against_description(response):
    request = response.request
    template = re.sub(r"^/runs/[^/]+", "/runs/{id}", request.url.path)
    if operation := API["paths"].get(template, {}).get(request.method.lower()):
        content = operation["responses"][str(response.status_code)].get("content", {})
        if described := content.get("application/json"):
            schema = described["schema"] | {"components": API["components"]}
            jsonschema.Draft202012Validator(schema).validate(json.loads(response.read()))


class Agent(HttpClient):
    def use(self, tool, arguments=None):
        """The result's data, or None if it is an error."""
        result = self.modern(call(1, tool, arguments)).raise_for_status().json()["result"]
        return None if result.get("isError") else result["structuredContent"]

    def reserve(self, **more):
        return self.use("reserve_meeting", BOOKING | more)

    def booked(self):
        items = self.use("list_bookings")["items"]
        return [each for each in items if each["slot"] == BOOKING["slot"]]

    def status(self, **headers):
        return self.modern(call(1, "list_customers"), **headers).status_code


class Ports(httpx2.Client):
    """A client of the control port that also knows the agent's."""

    def __init__(self, control_url, mcp_url, token=TOKEN):
        super().__init__(
            base_url=control_url,
            headers={"authorization": f"Bearer {token}"},
            event_hooks={"response": [check_against_description]},
            timeout=PATIENCE,
            trust_env=False,
            verify=False,
        )
        self.mcp_url = mcp_url
        self.agents = []

    def agent(self, url=None, **headers):
        self.agents.append(Agent(url or self.mcp_url))
        self.agents[-1].http.headers.update({k.replace("_", "-"): v for k, v in headers.items()})
        return self.agents[-1]

    def open(self, **body):
        """The new run's id, and an agent in it."""
        response = self.post("/runs", json=body)
        assert response.status_code == 201, response.text
        return response.json()["id"], self.agent(response.json()["mcp_url"])

    def rules(self, run, body):
        return self.put(f"/runs/{run}/faults", json=body)

    def show(self, run):
        return self.get(f"/runs/{run}").raise_for_status().json()

    def finish(self, run, answer=None):
        return self.post(f"/runs/{run}/finish", json={"answer": answer}).raise_for_status().json()

    def hang_up(self):
        while self.agents:
            self.agents.pop().http.close()


class Process:
    """`lostreply serve` with JSON logs."""

    def __init__(self, arguments, env):
        command = [*LOSTREPLY, "serve", "--log-format", "json", *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, env=env)
        self.logs = []

    def until(self, event):
        while not (found := [entry for entry in self.logs if entry["event"] == event]):
            line = self.process.stderr.readline()
            assert line, self.logs
            self.logs.append(json.loads(line))
        return found[0]

    def ports(self, token=TOKEN):
        return Ports(self.until("control")["url"], self.until("listening")["url"], token)

    def stop(self):
        self.process.terminate()
        self.logs += map(json.loads, self.process.stderr)
        return self.process.wait(PATIENCE)
