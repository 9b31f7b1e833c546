"""MCP on the wire: messages, framing, batches, headers and ids. Nothing here does I/O."""
