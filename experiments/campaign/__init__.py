"""Campaigns: `plan` says what to run, `store` keeps it safe, and `executor` runs it.

`scheduling` keeps runs within the ceilings, and `cluster` runs the same trials on Dask. The stored
form is in record/, as reports read it too.
"""
