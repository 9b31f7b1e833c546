"""What the proxy decides. Nothing here does I/O or reads a clock."""
