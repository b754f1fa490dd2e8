"""Who may reach the station: the token, and the checks that keep other sites' pages out."""

import base64
import ipaddress
import os
import secrets
import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_JSON_BYTES = 16_384
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def kept_token(path: Path) -> str:
    """Return the token in a file, which is made if need be, for only its owner to read."""
    with (
        suppress(FileExistsError),
        open(path, "x", opener=partial(os.open, mode=0o600)) as file,
    ):
        file.write(secrets.token_urlsafe(24) + "\n")
    if not (token := path.read_text(encoding="utf-8-sig").strip()):
        raise ValueError(f"{path} holds no token; delete it, and a new one is made")
    return token


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    token: str | None
    #: The further names by which the station is reached.
    names: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = self._refusal(Headers(scope=scope), scope["path"])
        await (refused or self.app)(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers, path: str) -> JSONResponse | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return JSONResponse(
                {"detail": "This is not the station's name; see --allow-host."}, 400
            )
        # A link on another site may lead to the page, but nothing else may come from there.
        is_visit = path == "/" and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        origin = headers.get("origin", f"http://{host}").lower()
        if (is_foreign and not is_visit) or origin not in (f"http://{host}", f"https://{host}"):
            return JSONResponse({"detail": "Another site's page may not use the station."}, 403)
        if self.token and not secrets.compare_digest(_token_in(headers), self.token.encode()):
            detail = "Send the token: as a bearer token, or as the password with any name."
            return JSONResponse(
                {"detail": detail}, 401, {"WWW-Authenticate": 'Basic realm="texgauge"'}
            )
        is_long = int(headers.get("content-length", 0)) > _MAX_JSON_BYTES
        if path != "/check" and (is_long or "transfer-encoding" in headers):
            return JSONResponse(
                {"detail": f"State a length of at most {_MAX_JSON_BYTES} bytes."}, 413
            )
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point its name at this machine, but cannot be named by an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        own = socket.gethostname().lower()
        is_known = _is_address(name) or name in (own, f"{own}.local", *self.names)
        return is_loopback(name) or (bool(self.token) and is_known)


def _token_in(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip() if scheme.lower() == b"bearer" else b""


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False
