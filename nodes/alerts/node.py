"""The `alert` node."""

import math
from dataclasses import field
from typing import Literal

from wakeline.nodes.alerts.courier import Courier
from wakeline.nodes.alerts.message import body
from wakeline.nodes.alerts.outbox import Outbox
from wakeline.nodes.alerts.rule import OF_CONTACTS
from wakeline.nodes.alerts.settings import AlertSettings
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.store import Fields, as_record
from wakeline.pipeline.messages import Data, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Node

# At the end of a run, the last alerts get this long. The rest wait for the next run.
FINISH_S = 15.0
# An open passage is written to the outbox again when it has grown by this much, or the rule's answer changes.
KEEP_EVERY_S = 60.0


class AlertState(Data):
    missing: list[str] = field(default_factory=list)
    """The kinds of node that it has said are missing."""
    under_way: dict[str, tuple[float, bool]] = field(default_factory=dict)
    """For each open passage: its length when it was last kept in the outbox, and whether it would have alerted."""


class Alert(Node):
    """Sends each passage or contact that meets a rule to a webhook or a service, once. It emits only notices."""

    accepts = (Passage, Record, Watermark)
    emits = (Notice,)
    in_order = True
    incidental = ("plain", *OF_CONTACTS)
    settings: AlertSettings

    def __init__(self, settings: AlertSettings) -> None:
        super().__init__(settings)
        self._state = AlertState()
        self._time, self._latest = 0.0, -math.inf
        receiver = settings.receiver()
        self._place = receiver.name
        self._outbox = Outbox(settings.outbox)
        self._left_open = self._outbox.under_way()
        self._courier = Courier(self._outbox, receiver, settings.retry_s)

    @property
    def state(self) -> AlertState:
        return self._state

    @state.setter
    def state(self, state: AlertState | list[str]) -> None:
        self._state = AlertState(missing=state) if isinstance(state, list) else state  # format 1 kept only `missing`

    @classmethod
    def memory_s(cls, settings: AlertSettings) -> float:
        return 0.0

    def step(self, message: Message) -> list[Notice]:
        self._time, self._latest = message.time, max(self._latest, message.time)
        record = as_record(message)
        notices = []
        if record and record["type"] == self.settings.subject == "passage":
            notices = self._judge(record)
        elif record and record["type"] == self.settings.subject:
            self._raise(record)
        self._end_left_open(self._latest)
        return notices + self._news()

    def finish(self) -> list[Notice]:
        self._end_left_open(math.inf)
        self._courier.finish(FINISH_S)
        notices = self._news()
        if waiting := self._outbox.waiting():
            text = f"alerts not delivered: {waiting:,}. They wait in {self.settings.outbox} for the next run"
            notices.append(self._notice("warning", text))
        return notices

    def close(self) -> None:
        self._courier.close()
        self._outbox.close()

    def _raise(self, record: Fields) -> None:
        """Alert if the rule holds. A continuation is the same vessel, so it shares its first passage's one alert."""
        id, rule = record.get("continues") or record["id"], self.settings
        if rule.holds(record) and self._outbox.add(id, body(record, rule.title), _aliases(record)):
            self._courier.wake()

    def _judge(self, passage: Fields) -> list[Notice]:
        rule, state = self.settings, self._state
        self._left_open = [(time, left) for time, left in self._left_open if left["id"] != passage["id"]]
        self._raise(passage)
        if passage["state"] == "open":
            self._keep(passage)
            return []
        self._outbox.drop_under_way(passage["id"])
        state.under_way.pop(passage["id"], None)
        missing = [kind for kind in rule.lacks(passage) if kind not in state.missing]
        state.missing += missing
        return [
            self._notice("error", f"the alert's rule can never hold: put a {kind} node before it") for kind in missing
        ]

    def _keep(self, passage: Fields) -> None:
        would_alert = self.settings.holds(passage | {"state": "ended"})
        kept_s, would_have = self._state.under_way.get(passage["id"], (-math.inf, False))
        if would_alert != would_have or passage["duration_s"] >= kept_s + KEEP_EVERY_S:
            self._outbox.keep_under_way(passage, self._latest)
            self._state.under_way[passage["id"]] = passage["duration_s"], would_alert

    def _end_left_open(self, now: float) -> None:
        """Judge the passages that a killed run left open, once the input has gone past them and not taken them up."""
        for time, passage in list(self._left_open):
            if time < now and passage["id"] not in self._state.under_way:
                self._judge(passage | {"state": "ended", "interrupted": True})

    def _news(self) -> list[Notice]:
        return [
            self._notice("warning", f"an alert was not delivered, and will be tried again: {fault}")
            if fault
            else self._notice("info", "alerts are being delivered again")
            for fault in self._courier.news()
        ]

    def _notice(self, level: Literal["info", "warning", "error"], text: str) -> Notice:
        return Notice(time=self._time, sensor="", level=level, place=self._place, text=text)


def _aliases(record: Fields) -> list[str]:
    """A contact's tracks. They stay the same when earlier evidence joins it, and so gives it another id."""
    return [
        # A passage's id is never used again, and its start may move. Other tracks' names do come round again.
        f"{piece['sensor']} {piece['track']} {'' if piece['kind'] == 'passage' else piece['time']}"
        for piece in record.get("evidence", ())
    ]
