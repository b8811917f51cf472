"""Chat and message services, whose forms Apprise knows."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from unittest.mock import patch

import apprise
import requests

from wakeline.nodes.alerts.message import sentence
from wakeline.nodes.alerts.receivers import Refusal, Secrets

# A redirect would turn a post into a GET. With no image addresses, a message loads no icon from elsewhere.
_ASSET = apprise.AppriseAsset(
    app_id="Wakeline", app_desc="Wakeline", image_url_mask="", image_url_logo="", http_redirects=False, async_mode=False
)
# So that no name becomes a link or a mention. These services would show an HTML escape as it is written.
_HARMLESS = str.maketrans("<>@[]", "＜＞＠［］")
_watching = threading.Lock()
# Apprise posts from threads of its own, which inherit this. Other threads' requests do not have it.
_answers: ContextVar[list[requests.Response]] = ContextVar("answers")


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
        text = sentence(alert.get("contact") or alert["passage"], alert["title"]).translate(_HARMLESS)
        with _http_answers() as answers:
            result = self._apprise.notify(text)
        if result:
            return None
        if answers:
            last = answers[-1]
            return self._secrets.refusal(last.status_code, last.content, last.headers.get("Retry-After"))
        return Refusal("it was not reached", self._secrets.hidden_in(" ".join(line.message for line in result.logs())))


@contextmanager
def _http_answers() -> Iterator[list[requests.Response]]:
    """The answers to the requests that Apprise makes within the block.

    Apprise tells only that a post failed, and not for how long the service asks to be left alone. Its plugins take no
    session and no hook, so `requests` is wrapped while one message is sent, and is then as it was.
    """
    answers: list[requests.Response] = []
    _answers.set(answers)
    with _watching:
        send = requests.Session.send

        def send_and_keep(*arguments: Any, **options: Any) -> requests.Response:
            answer = send(*arguments, **options)
            if _answers.get(None) is answers:
                answers.append(answer)
            return answer

        with patch.object(requests.Session, "send", send_and_keep):
            yield answers
