import pytest

from tests.servers import running_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server with the default settings, shared by the tests that neither stop it nor fill it."""
    with running_server(tmp_path_factory.mktemp("data")) as started:
        yield started
