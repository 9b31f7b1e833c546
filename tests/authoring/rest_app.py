"""A small REST app, and the MCP server that FastMCP makes from its OpenAPI document.

Its operations have German names, so nothing can be told from them. It keeps its orders in memory,
and prints the port on which it serves both /bestellungen and /mcp.
"""

import itertools
import socket

import httpx2
import uvicorn
from fastmcp import FastMCP
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

ORDERS = {}
NUMBERS = itertools.count(1)
ORDER = {
    "type": "object",
    "properties": {"artikel": {"type": "string"}, "menge": {"type": "integer"}},
    "required": ["artikel", "menge"],
}
ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}


def operation(name, **more):
    return {"operationId": name, "responses": {"200": {"description": "OK"}}, **more}


DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Laden", "version": "1"},
    "paths": {
        "/bestellungen": {
            "get": operation("bestellungen"),
            "post": operation(
                "bestellen",
                requestBody={"required": True, "content": {"application/json": {"schema": ORDER}}},
            ),
        },
        "/bestellungen/{id}": {
            "get": operation("bestellung", parameters=[ID]),
            "delete": operation("stornieren", parameters=[ID]),
        },
    },
}


async def orders(request):
    if request.method == "GET":
        return JSONResponse(list(ORDERS.values()))
    number = next(NUMBERS)
    ORDERS[number] = {"id": number, **await request.json()}
    return JSONResponse(ORDERS[number], 201)


async def order(request):
    number = request.path_params["id"]
    if number not in ORDERS:
        return Response(status_code=404)
    return JSONResponse(ORDERS[number] if request.method == "GET" else ORDERS.pop(number))


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
address = f"http://127.0.0.1:{listener.getsockname()[1]}"
client = httpx2.AsyncClient(base_url=address, trust_env=False)
tools = FastMCP.from_openapi(DOCUMENT, client).http_app()
routes = [
    Route("/bestellungen", orders, methods=["GET", "POST"]),
    Route("/bestellungen/{id:int}", order, methods=["GET", "DELETE"]),
    Mount("/", tools),
]
print(address, flush=True)
app = Starlette(routes=routes, lifespan=tools.lifespan)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
