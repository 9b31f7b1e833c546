"""The search for the smallest schedule of faults that makes an agent fail.

`explorer` leads: `baseline`, `search` over the `space`, and for each failure `shrink`, `confirm`
and a `scenario_file`. All get their runs from `runs`, which alone keeps the budget, and which
hands out a stored run before it pays for a new one. So to resume is to do the same again.
"""
