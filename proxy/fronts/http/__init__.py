"""The Streamable HTTP front, in both eras: a plain ASGI app, and the server that runs it."""
