"""Who may ask the console anything, and what a browser may do with the answer."""

import hmac
import ipaddress
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wakeline.console.queries import limited_body
from wakeline.console.tiles import Tiles

POLICY = "default-src 'self'; media-src 'self' blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
COOKIE_S = 30 * 86400
# What a person opens, by the address that leads there from itself. It is relative, so a proxy may add a prefix.
PAGES = {"/": ".", "/report": "report"}
LARGEST_FORM_BYTES = 4096
# The form is sent to the page's own address, and the browser keeps that address's #view through the answer.
SIGN_IN = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Wakeline</title><h1>Wakeline</h1>{message}
<form method="post"><label>This console needs its token
<input name="token" type="password" autocomplete="current-password" autofocus></label> <button>Open</button></form>"""
REFUSED = '<p role="alert"><b>That is not this console\'s token.</b> Please try again.</p>'


class Guard:
    """Refuses other sites' pages, and whoever lacks the `token` where there is one."""

    def __init__(self, app: ASGIApp, token: str | None, tiles: Tiles | None) -> None:
        self.app, self.token = app, token
        policy = f"{POLICY}; img-src 'self' data: {tiles.origin}" if tiles else POLICY
        self._headers = HEADERS | {"Content-Security-Policy": policy}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        answer = self._refuse_other_sites(request) or await self._ask_for_token(request) or self.app
        await answer(scope, receive, send_with_headers)

    def _refuse_other_sites(self, request: Request) -> Response | None:
        host, site = request.headers.get("host", ""), request.headers.get("sec-fetch-site", "none")
        # Another site can point its own name at loopback, and would then be the console's origin.
        if self.token is None and not _is_loopback(host):
            return _refusal(403, "this console answers only to localhost; behind a proxy, give it a token")
        # A proxy may change `Host`, and then only the browser knows that the page is the console's own.
        vouched = self.token is not None and site == "same-origin"
        other_origin = request.headers.get("origin", f"//{host}").partition("//")[2] != host and not vouched
        opening = request.scope["path"] in PAGES and request.headers.get("sec-fetch-mode", "navigate") == "navigate"
        if other_origin or not (site in ("none", "same-origin") or (opening and request.method == "GET")):
            return _refusal(403, "requests from other sites are refused")
        return None

    async def _ask_for_token(self, request: Request) -> Response | None:
        if self.token is None:
            return None
        # Cookies are shared between ports, and two consoles on one machine have two tokens.
        cookie = f"wakeline-{(request.scope.get('server') or ('', 0))[1]}"
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        admitted = self._is_token(bearer) or self._is_token(request.cookies.get(cookie))
        if request.scope["path"] not in PAGES:
            return None if admitted else _refusal(401, "send Authorization: Bearer TOKEN")
        given = await _token_in_form(request) if request.method == "POST" else request.query_params.get("token")
        if given is None:
            message = REFUSED * ("refused" in request.query_params)
            return None if admitted else HTMLResponse(SIGN_IN.format(message=message), 401)
        # Right or wrong, a token does not stay in the address bar.
        query = [pair for pair in request.query_params.multi_items() if pair[0] not in ("token", "refused")]
        query += [] if admitted or self._is_token(given) else [("refused", "")]
        response = RedirectResponse(PAGES[request.scope["path"]] + f"?{urlencode(query)}" * bool(query), 303)
        if self._is_token(given):
            response.set_cookie(cookie, self.token, max_age=COOKIE_S, httponly=True, samesite="lax")
        return response

    def _is_token(self, given: str | None) -> bool:
        return bool(given and self.token and hmac.compare_digest(given.encode(), self.token.encode()))


async def _token_in_form(request: Request) -> str:
    try:
        body = await limited_body(request, LARGEST_FORM_BYTES)
    except (HTTPException, ClientDisconnect):
        return ""
    return dict(parse_qsl(body.decode(errors="replace"))).get("token", "").strip()


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ipaddress.ip_address(name).is_loopback)
    except ValueError:
        return False


def _refusal(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)
