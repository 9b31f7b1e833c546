"""Connections to a world, a command or a URL, which all look the same to the relay."""
