"""The built-in reader: what an answer in prose says about the work. It is a guess, and pure.

`text` cuts an answer into the sentences that are the agent's own. `language` says what one clause
states, from the patterns in a language's file. `reader` weighs the clauses against each other.
To add a language, write a file like `english.py` and list it in `reader.py`.
"""

from lostreply.grading.prose.reader import Kind, Reading, read

__all__ = ["Kind", "Reading", "read"]
