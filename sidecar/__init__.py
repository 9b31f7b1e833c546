"""`serve --http --control`: many runs in one long-lived process, opened and steered over HTTP.

`runs` keeps them, `front` is the agent's port, `control` is the other, and `serving` ties those
together. All that a restart needs is in the `--out` folder.
"""
