"""Where alerts go: a plain webhook, or a chat or message service through Apprise."""

import hashlib
import http.client
import json
import re
import time
import urllib.error
import urllib.request
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, unquote, urlsplit

TIMEOUT_S = 10.0
# This much of a refusal is read, and this much of that is logged.
READ_BYTES, LOGGED_CHARACTERS = 8192, 200
# No receiver needs a longer pause, so a longer `Retry-After` is a mistake.
LONGEST_WAIT_S = 86_400.0
# Discord, Google Chat and Teams give out web addresses that take only their own forms.
_CHAT_ADDRESS = re.compile(
    r"https://(discord(app)?\.com/api/webhooks/|chat\.googleapis\.com/"
    r"|[\w.-]+\.(logic\.azure|powerplatform)\.com(:443)?/.*workflows/.*/triggers/manual/)",
    re.IGNORECASE,
)


class Refusal(NamedTuple):
    """Why an alert was not delivered."""

    cause: str
    said: str = ""
    """The receiver's own words, with no secret in them."""
    wait_s: float = 0.0
    """How long it asked to be left alone."""

    def __str__(self) -> str:
        return f"{self.cause}: {self.said}" if self.said else self.cause


class Receiver(Protocol):
    name: str
    """For the log. It holds no secret."""

    def send(self, id: str, body: bytes) -> Refusal | None:
        """Deliver one alert, whose `body` is the JSON of the plain webhook."""


def is_service(url: str) -> bool:
    """Whether an address is one for Apprise, and not a plain webhook."""
    return not url.startswith(("http://", "https://")) or bool(_CHAT_ADDRESS.match(url))


class Secrets:
    """The parts of an address and of headers, which a receiver may repeat in a refusal."""

    def __init__(self, texts: Iterable[str]) -> None:
        parts = {part for text in texts for part in re.split(r"[/?&=:@#\s]", text) if part}
        parts |= {spelling for part in parts for spelling in (unquote(part), quote(part), json.dumps(part)[1:-1])}
        # A short part counts only as a whole word, or little would be left to read.
        patterns = (re.escape(part) if len(part) > 5 else rf"(?<!\w){re.escape(part)}(?!\w)" for part in parts)
        self._pattern = re.compile("|".join(sorted(patterns, key=len, reverse=True)) or "(?!)", re.IGNORECASE)

    def hidden_in(self, text: str) -> str:
        """The start of `text`, on one line and without them."""
        printable = "".join(letter if letter.isprintable() else " " for letter in self._pattern.sub("***", text))
        return " ".join(printable.split())[:LOGGED_CHARACTERS]

    def refusal(self, status: int, body: bytes, retry_after: str | None) -> Refusal:
        """An HTTP answer as a refusal."""
        said = self.hidden_in(body[:READ_BYTES].decode(errors="replace"))
        return Refusal(f"it answered {status}", said, min(_wait_s(retry_after or ""), LONGEST_WAIT_S))


class Webhook:
    """Takes the alert's JSON as it is."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self.name = f"the webhook at {parts.netloc}"
        self._url, self._headers = url, dict(headers)
        self._secrets = Secrets([parts.path, parts.query, *headers.values()])

    def send(self, id: str, body: bytes) -> Refusal | None:
        key = hashlib.sha256(id.encode()).hexdigest()[:32]
        ours = {"Content-Type": "application/json", "User-Agent": "wakeline", "Idempotency-Key": key}
        try:
            request = urllib.request.Request(self._url, body, ours | self._headers)
            urllib.request.build_opener(_NoRedirect).open(request, timeout=TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            said = b""
            with error, suppress(OSError, http.client.HTTPException):
                said = error.read(READ_BYTES)
            return self._secrets.refusal(error.code, said, error.headers.get("Retry-After"))
        except OSError as error:
            cause = getattr(error, "reason", error)
            return Refusal(self._secrets.hidden_in(str(getattr(cause, "strerror", None) or cause)))
        except (http.client.HTTPException, ValueError):
            return Refusal("its answer was not HTTP")
        return None


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, and the alert would count as delivered though its body never arrived."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _wait_s(retry_after: str) -> float:
    """`Retry-After` is a number of seconds, or a date."""
    if re.fullmatch(r"\s*\d+(\.\d+)?\s*", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0.0)
    return 0.0
