"""`lostreply check`: whether a server is safe to retry. It needs no agent and no model.

`checker` makes the calls, with arguments from `sources`, and `watching` tells what each changed.
`judging` turns what was seen into the results of `report.check_results`.
"""
