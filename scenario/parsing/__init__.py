"""The scenario file's format, as pydantic models: every key, shorthand and error.

A key is one field of a `Section`. Its type, mostly from `values`, reads and checks it, and its
description is its text in the JSON Schema and the manual. What the field gives reaches the field of
the same name in `scenario.model`. pydantic is slow to import, so import this only to read a file.
"""
