"""The tasks of the `ops` world: `task` is what a category builds, `catalogue` the ladder."""
