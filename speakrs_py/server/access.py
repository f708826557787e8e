"""Who may use the server."""

import base64
import hmac
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

KEY_VARIABLE = "SPEAKRS_PY_API_KEY"


def check_access(connection: HTTPConnection, key: bytes) -> None:
    headers = connection.headers
    host = headers.get("host", "")
    # Any site can point its own name at loopback, and is then of the same origin. It has no key.
    if not key and not _names_loopback(host):
        raise HTTPException(403, f"with no {KEY_VARIABLE}, only localhost is served, not {host}")
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        raise HTTPException(403, "a web page of another origin cannot use this server")
    if not key or connection.scope["path"] == "/health":
        return
    if not hmac.compare_digest(_offered(headers.get("authorization", "")), key):
        raise HTTPException(
            401,
            "the API key is missing or wrong: send the header Authorization: Bearer KEY",
            {"WWW-Authenticate": 'Basic realm="speakrs-py"'},  # Chrome reads one scheme only
        )


def _names_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    return False


def _offered(authorization: str) -> bytes:
    """A browser opens the OpenAPI page with the key as its password."""
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(token).partition(b":")[2]
    return token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
