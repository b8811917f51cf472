"""An alert's rule, with where it goes and where it waits."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from wakeline.nodes.alerts.receivers import Receiver, Webhook, is_service
from wakeline.nodes.alerts.rule import Rule
from wakeline.pipeline.errors import InputError, require


class AlertSettings(Rule):
    plain: bool = False
    """Post the plain JSON even to an address that looks like one of Discord, Google Chat or Teams."""
    url: SecretStr
    """The webhook, http or https, or an Apprise address such as `mmosts://HOST/TOKEN`. It is never stored or logged."""
    outbox: Path
    """A file of this node's own, in which alerts wait and are remembered, such as `results/alerts.sqlite`."""
    title: str = "Vessel passage"
    """How the alert's sentence begins."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """More HTTP headers for a plain webhook, such as `Authorization`."""
    retry_s: float = Field(2, gt=0, le=300)
    """The first wait after a failed post. Each further one is twice as long, up to five minutes."""

    @field_validator("url")
    @classmethod
    def _is_address(cls, url: SecretStr, given: ValidationInfo) -> SecretStr:
        text = url.get_secret_value()
        if is_service(text) and not given.data.get("plain"):
            _service(text)
            return url
        try:
            parts = urlsplit(text)
            is_valid = re.fullmatch(r"https?://[!-~]+", text) and parts.hostname and parts.port != 0
        except ValueError:  # its text may quote the address
            is_valid = False
        if not is_valid:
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

    @model_validator(mode="after")
    def _headers_are_sent(self) -> Self:
        if self.headers and not self.is_webhook:
            raise ValueError("only a plain webhook takes headers; a service has its token in its address")
        return self

    @property
    def is_webhook(self) -> bool:
        return self.plain or not is_service(self.url.get_secret_value())

    def receiver(self) -> Receiver:
        url, headers = self.url.get_secret_value(), {key: it.get_secret_value() for key, it in self.headers.items()}
        return Webhook(url, headers) if self.is_webhook else _service(url)


def _service(url: str) -> Receiver:
    try:
        require("apprise", "alerts")
    except InputError as error:
        raise ValueError(f"this is no plain webhook, and {error}") from None
    from wakeline.nodes.alerts.services import Service

    return Service(url)
