"""`install`, `uninstall` and `doctor`: our entries in an MCP client's configuration.

`clients` knows where each client keeps it, `entries` what to write, and `edits` what is to change.
`config` reads and writes the file, which `jsonc` edits in place. `doctor` starts an entry in the
way that `launch` says its client would.
"""
