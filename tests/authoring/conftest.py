import pytest
from click.testing import CliRunner

from lostreply.cli import cli
from tests.wrapped.desk import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTES_LOG", str(tmp_path / "log"))
    return Desk(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)
