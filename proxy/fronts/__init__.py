"""The ways in for a client: stdio, HTTP, and a client in this process."""
