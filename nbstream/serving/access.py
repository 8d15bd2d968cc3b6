"""Who may ask. The report and the reasons quote the data, so not everyone may."""

import base64
import hmac
import ipaddress
import re

from nbstream.errors import InputError
from nbstream.serving.messages import HTTPError

_SHORTEST_TOKEN = 16
_LOOPBACK_NAME = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
# A browser cannot send a bearer token, but it will ask its user for a password.
_CHALLENGES = (b"www-authenticate", b"Bearer"), (b"www-authenticate", b'Basic realm="nbstream"')


def check_exposure(address: str, token: str | None) -> None:
    """Raise unless it is safe to listen on this IP address with this token."""
    advice = "put one in NBSTREAM_TOKEN or --token-file; `openssl rand -hex 16` makes one"
    if token is None:
        if not ipaddress.ip_address(address).is_loopback:
            raise InputError(f"other machines can reach {address}, so it needs a token: {advice}")
    elif len(token) < _SHORTEST_TOKEN or not re.fullmatch("[!-~]+", token):
        raise InputError(
            f"a token is {_SHORTEST_TOKEN} or more ASCII characters, with no spaces: {advice}"
        )


def _offered_token(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def authorize(headers: dict[bytes, bytes], token: bytes | None) -> None:
    """Raise unless the request has the token or, where there is none, is addressed to loopback."""
    if token is None:
        # A web page can point its own name at 127.0.0.1 and read our answers (DNS rebinding),
        # but its requests still carry that name.
        if not _LOOPBACK_NAME.fullmatch(headers.get(b"host", b"")):
            raise HTTPError(
                403, "with no token, the Host must be localhost, 127.0.0.1 or [::1]; set a token"
            )
    elif not hmac.compare_digest(_offered_token(headers.get(b"authorization", b"")), token):
        raise HTTPError(401, "send the token, as `Authorization: Bearer TOKEN`", _CHALLENGES)
