"""Assembles one run from the parts in `proxy/`: set-up, named runs, finishing and serving."""
