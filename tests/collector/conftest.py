import pytest

from dra_portal.collector.command import main
from tests.collector import mocks


@pytest.fixture
def server(monkeypatch, tmp_path):
    with mocks.api_server(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def collect(server, capfd):
    """Runs the command against `server`, and gives its status, output and errors."""

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as error:
            status = error.code
        return status, *capfd.readouterr()

    return run
