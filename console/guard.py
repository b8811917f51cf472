"""Who may ask the console anything, and what a browser may do with the answer."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src 'self' blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
COOKIE_S = 30 * 86400
SIGN_IN = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Wakeline</title>
<h1>Wakeline</h1><form action="."><label>This console needs its token
<input name="token" type="password" autocomplete="current-password" autofocus></label> <button>Open</button></form>"""


class Guard:
    """Refuses other sites' pages, and whoever lacks the `token` where there is one."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._intercept(Request(scope)) or self.app
        await answer(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        headers = request.headers
        host = headers.get("host", "")
        front_page = request.method == "GET" and request.scope["path"] == "/"
        # Another site can point its own name at loopback, and would then be the console's origin.
        if self.token is None and not _is_loopback(host):
            return _refusal(403, "this console answers only to localhost; behind a proxy, give it a token")
        if headers.get("origin", f"//{host}").partition("//")[2] != host:
            return _refusal(403, "requests from other sites are refused")
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not front_page:
            return _refusal(403, "requests from other sites are refused")
        if self.token is None:
            return None
        # Cookies are shared between ports, and two consoles on one machine have two tokens.
        cookie = f"wakeline-{(request.scope.get('server') or ('', 0))[1]}"
        if front_page and self._is_token(request.query_params.get("token")):
            response = RedirectResponse(".", 303)
            response.set_cookie(cookie, self.token, max_age=COOKIE_S, httponly=True, samesite="lax")
            return response
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer) or self._is_token(request.cookies.get(cookie)):
            return None
        return HTMLResponse(SIGN_IN, 401) if front_page else _refusal(401, "send Authorization: Bearer TOKEN")

    def _is_token(self, given: str | None) -> bool:
        return bool(given and self.token and hmac.compare_digest(given.encode(), self.token.encode()))


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ipaddress.ip_address(name).is_loopback)
    except ValueError:
        return False


def _refusal(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)
