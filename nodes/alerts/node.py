"""The `alert` node."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from wakeline.nodes.alerts.courier import Courier
from wakeline.nodes.alerts.outbox import Outbox
from wakeline.nodes.alerts.rule import Rule, body
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.store import Fields, as_record
from wakeline.nodes.store.rows import storable
from wakeline.pipeline.messages import Message, Notice, Record, Watermark
from wakeline.pipeline.node import Node

# At the end of a run, the last alerts get this long. The rest wait for the next run.
FINISH_S = 15.0


class AlertSettings(Rule):
    url: SecretStr
    """The webhook, http or https. It is left out of stores, recordings and reports."""
    outbox: Path
    """A file of this node's own, in which alerts wait and are remembered, such as `results/alerts.sqlite`."""
    title: str = "Vessel passage"
    """How the alert's sentence begins."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """More HTTP headers, such as `Authorization`."""
    retry_s: float = Field(2, gt=0, le=300)
    """The first wait after a failed post. Each further one is twice as long, up to five minutes."""

    @field_validator("url")
    @classmethod
    def _is_webhook(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value()
        parts = urlsplit(text)
        if not re.fullmatch(r"https?://[!-~]+", text) or not parts.hostname or parts.port == 0:
            raise ValueError("should be an address such as https://example.org/hook, in ASCII with no spaces")
        if parts.username is not None:
            raise ValueError('put the password in headers = { Authorization = "Basic ..." }, not in the address')
        return url

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and re.fullmatch(r"[ -~]*", value.get_secret_value())):
                raise ValueError(f"{name!r}: a header's name and its value are each one line of ASCII")
        return headers


class Alert(Node):
    """Posts each passage that meets a rule to a webhook, once. It emits only notices of how delivery goes."""

    accepts = (Passage, Record, Watermark)
    emits = (Notice,)
    in_order = True
    settings: AlertSettings
    state: list[str]
    """The kinds of node that it has said are missing."""

    def __init__(self, settings: AlertSettings) -> None:
        super().__init__(settings)
        self.state = []
        self._time = 0.0
        self._outbox = Outbox(settings.outbox)
        url = settings.url.get_secret_value()
        self._place = f"the webhook at {urlsplit(url).netloc}"
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._courier = Courier(self._outbox, url, headers, settings.retry_s)

    def step(self, message: Message) -> list[Notice]:
        self._time = message.time
        record = as_record(message)
        notices = self._judge(record) if record and record["type"] == "passage" else []
        return notices + self._news()

    def finish(self) -> list[Notice]:
        self._courier.finish(FINISH_S)
        notices = self._news()
        if waiting := self._outbox.waiting():
            text = f"alerts not delivered: {waiting:,}. They wait in {self.settings.outbox} for the next run"
            notices.append(self._notice("warning", text))
        return notices

    @classmethod
    def memory_s(cls, settings: AlertSettings) -> float:
        return 0.0

    def close(self) -> None:
        self._courier.close()
        self._outbox.close()

    def _judge(self, passage: Fields) -> list[Notice]:
        rule = self.settings
        if rule.holds(passage) and self._outbox.add(storable(passage["id"])[0], body(passage, rule.title)):
            self._courier.wake()
        missing = [kind for kind in rule.lacks(passage) if kind not in self.state and passage["state"] == "ended"]
        self.state += missing
        return [
            self._notice("error", f"the alert's rule can never hold: put a {kind} node before it") for kind in missing
        ]

    def _news(self) -> list[Notice]:
        return [
            self._notice("warning", f"an alert was not delivered, and will be tried again: {fault}")
            if fault
            else self._notice("info", "alerts are being delivered again")
            for fault in self._courier.news()
        ]

    def _notice(self, level: Literal["info", "warning", "error"], text: str) -> Notice:
        return Notice(time=self._time, sensor="", level=level, place=self._place, text=text)
