"""The defaults, apart so that `--help` need not import the rest."""

BUDGET = 60
SHRINK_BUDGET = 200
DEPTH = 2
