import pytest
from click.testing import CliRunner

from streamforest.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `streamforest` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, input=None, exit_code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert exit_code in (None, result.exit_code), result.stderr
        return result

    return run
