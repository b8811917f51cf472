"""Chat and message services, whose forms Apprise knows."""

import json
from contextvars import ContextVar
from typing import Any

import apprise
import requests

from wakeline.nodes.alerts.receivers import Refusal, Secrets
from wakeline.nodes.alerts.rule import sentence

# A redirect would turn a post into a GET. With no image addresses, a message loads no icon from elsewhere.
_ASSET = apprise.AppriseAsset(
    app_id="Wakeline", app_desc="Wakeline", image_url_mask="", image_url_logo="", http_redirects=False, async_mode=False
)
# So that no name becomes a link or a mention. These services would show an HTML escape as it is written.
_HARMLESS = str.maketrans("<>@[]", "＜＞＠［］")
_answers: ContextVar[list[requests.Response] | None] = ContextVar("answers", default=None)


class Service:
    """Gets the alert's sentence. Raises ValueError for an address that Apprise does not take."""

    def __init__(self, url: str) -> None:
        self._apprise = apprise.Apprise(asset=_ASSET)
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise ValueError("should be an address such as https://example.org/hook, or one that Apprise knows")
        # In many of these addresses, even the host is a token.
        self.name = f"the {self._apprise[0].service_name} service"
        self._secrets = Secrets([url.partition("://")[2]])

    def send(self, id: str, body: bytes) -> Refusal | None:
        alert = json.loads(body)
        answers: list[requests.Response] = []
        _answers.set(answers)
        result = self._apprise.notify(
            sentence(alert.get("contact") or alert["passage"], alert["title"]).translate(_HARMLESS)
        )
        if result:
            return None
        if answers:
            last = answers[-1]
            return self._secrets.refusal(last.status_code, last.content, last.headers.get("Retry-After"))
        return Refusal("it was not reached", self._secrets.hidden_in(" ".join(line.message for line in result.logs())))


def _send_and_note(session: requests.Session, *request: Any, **options: Any) -> requests.Response:
    answer = _send(session, *request, **options)
    if (answers := _answers.get()) is not None:
        answers.append(answer)
    return answer


# Apprise tells only that a post failed. What the service said, and how long it asks to wait, are seen on the way.
_send = requests.Session.send
requests.Session.send = _send_and_note  # type: ignore[method-assign, assignment]
