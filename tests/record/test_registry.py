import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from lostreply.record.registry import Registry


@pytest.mark.parametrize("look", [lambda each: each.get("a"), lambda each: each.all()["a"]])
def test_a_thread_waits_for_the_entries_that_another_is_loading(look):
    begun, may_end = threading.Event(), threading.Event()

    def load():
        begun.set()
        may_end.wait()
        registry.add("a", 1)

    registry = Registry("sample", load)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(look, registry)
        begun.wait()
        second = threads.submit(look, registry)
        wait([second], timeout=0.2)  # Time enough to give up, if it does not wait.
        may_end.set()
        assert (first.result(), second.result()) == (1, 1)
