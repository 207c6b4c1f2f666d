"""Who may call: keys, and the checks that keep web pages away from a server on loopback."""

import hmac
import ipaddress
import secrets
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from lossmap import AuthenticationError
from lossmap_service.problems import RefusalError
from lossmap_service.settings import ServiceSettings

_OPEN_PATHS = {"/", "/docs", "/openapi.json", "/favicon.ico", "/healthz", "/readyz"}
_OPEN_FOLDERS = ("/static/", "/docs/")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """The rules for a server that listens on `host`."""

    def __init__(self, settings: ServiceSettings, host: str) -> None:
        self._local = is_loopback(host)
        self._hosts = settings.allowed_hosts
        self.key = settings.api_key.get_secret_value() if settings.api_key else None
        self.key_file = None
        if self.key is None and (self._hosts or not self._local):
            self.key_file = settings.data_dir / "api_key"
            self.key = _kept_key(self.key_file)

    def check(self, path: str, headers: Mapping[bytes, bytes]) -> None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        # A page whose own name has been pointed at 127.0.0.1 passes for same-origin, but not this.
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self._local and not is_loopback(name) and name not in self._hosts:
            cause = f"Host: {name[:100]!r} is not a name of this server"
            remedy = "Call it as 127.0.0.1 or localhost, or add the name to LOSSMAP_ALLOWED_HOSTS."
            raise RefusalError(403, "forbidden", f"{cause}. {remedy}")
        origin = headers.get(b"origin")
        if origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host:
            cause = "Origin: pages of other sites may not call this server"
            raise RefusalError(403, "forbidden", f"{cause}. Use its own page, or call it from a program.")
        if self.key is not None and path not in _OPEN_PATHS and not path.startswith(_OPEN_FOLDERS):
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self.key.encode()):
                raise AuthenticationError(
                    f"Authorization: {'that is not the key' if given else 'this server needs a key'}. Send "
                    "'Authorization: Bearer KEY'; for Client and the command line, set LOSSMAP_API_KEY."
                )


def _kept_key(path: Path) -> str:
    if path.exists() and (key := path.read_text().strip()):
        return key
    key = secrets.token_hex(24)
    path.touch(0o600)
    path.write_text(key + "\n")
    return key
