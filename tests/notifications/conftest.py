import pytest
from requests.adapters import HTTPAdapter

from tests.notifications.services import MOCK_VARIABLE, Mailpit, VendorMock, redirect_request


@pytest.fixture(scope="module")
def vendors():
    with VendorMock() as mock, pytest.MonkeyPatch.context() as patch:
        patch.setenv(MOCK_VARIABLE, mock.url)
        patch.setattr(HTTPAdapter, "send", redirect_request)
        yield mock


@pytest.fixture(scope="module")
def mailpit(tmp_path_factory):
    server = Mailpit(tmp_path_factory.mktemp("mailpit"))
    with server.running(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(server.certificate))
        yield server
