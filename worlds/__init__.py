"""The world kit and the bundled worlds. A world is an MCP server that knows no faults.

`kit` is what a world's author imports, and `world` what it defines. `tools` and `schemas` turn
typed functions into tools, `database` is what they work on, `history` keeps past states,
`instance` is one running copy, and `server` serves it. Only `server` imports the MCP SDK.
"""
