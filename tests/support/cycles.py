"""Fails on an import cycle, also one through a package's `__init__`, which import-linter misses."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

if __name__ == "__main__":
    graph = grimp.build_graph("lostreply", cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        sys.exit(f"Import cycle: {' <- '.join(error.args[1])}")
