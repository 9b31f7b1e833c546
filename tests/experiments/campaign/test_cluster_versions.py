import pytest

from lostreply.experiments.campaign.cluster import check_versions
from lostreply.record.errors import InputError
from lostreply.record.release import VERSION


@pytest.mark.parametrize(
    ("scheduler", "worker", "said"),
    [
        (None, VERSION, "the scheduler has no lostreply"),
        ("0.0.1", VERSION, "the scheduler has lostreply 0.0.1"),
        (VERSION, None, "the worker w has no lostreply"),
    ],
)
def test_whoever_lacks_this_version_is_named(scheduler, worker, said):
    found = {
        "scheduler": {"packages": {"lostreply": scheduler}},
        "workers": {"w": {"packages": {"lostreply": worker}}},
    }
    with pytest.raises(InputError, match=said):
        check_versions(found)
