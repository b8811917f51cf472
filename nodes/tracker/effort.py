"""The account of one channel's stream: what was listened to, and why the rest was not."""

from collections.abc import Iterator

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Effort, Envelope, Place
from wakeline.nodes.tracker.settings import SHORTEST_S
from wakeline.pipeline.messages import Data, Message, Notice

EFFORT_S = 60


class Account(Data):
    """Effort is sent by the minute."""

    start: Place
    since: float | None = None
    """The event time at which the effort not yet sent began."""
    unsent_s: float = 0.0
    duration_s: float = 0.0
    sound_s: float = 0.0
    invalid_s: float = 0.0
    first_invalid: Place | None = None

    def add(self, envelope: Envelope, channel: int, clock: bool) -> Iterator[Effort]:
        """The effort that this envelope completes."""
        place, sound_s = envelope.places[0], envelope.sound_s
        self.duration_s += envelope.duration_s
        self.sound_s += sound_s
        self.invalid_s += envelope.invalid_s
        if envelope.invalid_s and not self.first_invalid:
            self.first_invalid = place
        if sound_s:
            self.since = place.time if self.since is None else self.since
            self.unsent_s += envelope.duration_s
        if not sound_s or round(place.stream_s + ENVELOPE_S) % EFFORT_S == 0:
            yield from self.effort(envelope.sensor, channel, clock)

    def effort(self, sensor: str, channel: int, clock: bool) -> Iterator[Effort]:
        """The effort not yet sent."""
        if self.since is not None and self.sound_s >= SHORTEST_S:
            yield Effort(time=self.since, sensor=sensor, channel=channel, clock=clock, duration_s=self.unsent_s)
        self.since, self.unsent_s = None, 0.0


def notices(sensor: str, accounts: dict[int, Account], whole_recording: bool) -> Iterator[Message]:
    """What the user should know of an ended stream. A recording of which nothing could be judged is an error."""
    judged = any(account.sound_s >= SHORTEST_S for account in accounts.values())
    causes: dict[tuple[str, str], list[int]] = {}
    for channel, account in accounts.items():
        place = account.first_invalid or account.start
        if account.start.stream_s == 0 and account.duration_s < SHORTEST_S:
            text = f"{account.duration_s:.2g} s of sound is too short to judge; {SHORTEST_S:g} s is the least"
        elif account.first_invalid:
            fate = "they were skipped" if account.sound_s >= SHORTEST_S else "too little is left to judge"
            extent = f"{account.invalid_s:.3g} s in all, from about {place.offset_s:.0f} s"
            text = f"some samples are NaN, infinite or unreadable ({extent}); {fate}"
        elif account.sound_s < SHORTEST_S <= account.duration_s:
            text = "silent, or so nearly that there is nothing to judge"
        else:
            continue
        causes.setdefault((place.file or sensor, text), []).append(channel)
    for (name, text), channels in causes.items():
        which = f", channel {', '.join(map(str, channels))}" if len(channels) < len(accounts) else ""
        yield Notice(
            time=accounts[channels[0]].start.time,
            sensor=sensor,
            level="error" if whole_recording and not judged else "warning",
            place=name + which,
            text=text,
        )
