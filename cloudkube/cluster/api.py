"""A connection to a cluster's API, as an administrator."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import urllib3
from kubernetes import client

from cloudkube.errors import CloudkubeError, Problem
from cloudkube.pki import ADMIN_GROUP, Authorities
from cloudkube.proxy import operator_proxy

CONNECT_SECONDS, READ_SECONDS = 3, 20


class ApiError(CloudkubeError):
    """The API refused a call, or did not answer (`status` 0)."""

    def __init__(self, endpoint: str, status: int, reason: str) -> None:
        super().__init__(Problem(f"https://{endpoint}", reason, "Run `cloudkube doctor` to see why."))
        self.status = status
        self.reason = reason


class Api:
    def __init__(self, endpoint: str, connection: Any) -> None:
        self.endpoint = endpoint
        self.connection = connection
        self.core = client.CoreV1Api(connection)

    def plain(self, method: Callable[..., Any]) -> Any:
        """An answer as its JSON. The client's models are too slow and too large for a long list."""
        return self.call(lambda **options: json.loads(method(_preload_content=False, **options).data))

    def call(self, method: Callable[..., Any], *arguments: Any, accept: int = 0, **options: Any) -> Any:
        """One try at a method of the client. A refusal with the status `accept` gives None."""
        try:
            return method(*arguments, _request_timeout=(CONNECT_SECONDS, READ_SECONDS), **options)
        except client.ApiException as error:
            if accept and error.status == accept:
                return None
            raise ApiError(
                self.endpoint, error.status or 0, f"answers {error.status} {error.reason}."
            ) from None
        except urllib3.exceptions.HTTPError as error:
            reason = getattr(error, "reason", None) or error
            said = str(reason.__cause__ or reason)
            raise ApiError(self.endpoint, 0, f"does not answer: {said}.") from None


@contextmanager
def connect(endpoint: str, authorities: Authorities) -> Iterator[Api]:
    """Makes no call yet. The credential is made for this connection, and expires in a day."""
    certificate, key = authorities.issue_client("cloudkube", (ADMIN_GROUP,), timedelta(days=1))
    with tempfile.TemporaryDirectory(prefix="cloudkube-") as folder:
        authority, login = Path(folder, "ca.pem"), Path(folder, "admin.pem")
        authority.write_text(authorities.ca_pem)
        login.write_text(certificate + key)
        settings = client.Configuration(host=f"https://{endpoint}")
        settings.ssl_ca_cert = str(authority)
        settings.cert_file = settings.key_file = str(login)
        settings.retries = False
        settings.no_proxy = None
        settings.proxy = operator_proxy(settings.host)
        if settings.proxy and (login_text := urllib3.util.parse_url(settings.proxy).auth):
            settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(login_text))
        with client.ApiClient(settings) as connection:
            yield Api(endpoint, connection)
