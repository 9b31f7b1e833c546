import pytest

from tests.support.relay import Rig


@pytest.fixture
def folder(tmp_path):
    """With a space and letters from two code pages in its name, as a user's home may have."""
    made = tmp_path / "Zoë's 文書 (new)"
    made.mkdir()
    return made


@pytest.fixture
def rig(folder):
    made = Rig(folder)
    yield made
    made.close()
