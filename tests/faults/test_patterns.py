import re
from random import Random

import pytest

from lostreply.faults.patterns import matching


@pytest.mark.parametrize(
    "pattern",
    [
        r"^T-\d$",
        r"^(ord|inv)_[a-f0-9]{12}-\w+$",
        r"^\+?[1-9]\d{1,14}$",
        r"^[^@\s]+@[^@\s]+\.[a-z]{2,}$",
        r"^(?:[0-9]{1,3}\.){3}[0-9]{1,3}$",
        r"^(?P<major>0|[1-9]\d*)\.(0|[1-9]\d*)(?:-((?:a|b)+?))?$",
        r"^(?!-)[a-z-]{,63}(?<!-)x$",
        r"(?i)^[]x]\(\|\)\s\W.$",
        r"^[\u4e00-\u9fa5]{2}\x41[äö]\t$",
        r"^a{$|^b}$",
    ],
)
def test_a_sample_matches_its_pattern(pattern):
    for seed in range(10):
        assert re.search(pattern, matching(pattern, Random(seed), 2))


@pytest.mark.parametrize("pattern", ["(", "a)", r"\p{L}+", "a^b", r"[^\s\S]", "*"])
def test_a_broken_or_impossible_pattern_has_no_sample(pattern):
    assert matching(pattern, Random(0), 2) is None
