"""The built-in tool-calling agent behind `run --model`.

`agent` and `settings` need no extra. `provider` and `conversation` need Pydantic AI,
which makes the requests. `meter` counts what they cost, and `tools` makes the tool calls.
"""
