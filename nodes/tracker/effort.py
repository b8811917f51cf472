"""The account of one channel's stream: what was listened to, and why the rest was not."""

from collections.abc import Iterator

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Effort, Envelope, Place
from wakeline.nodes.tracker.settings import SHORTEST_S
from wakeline.pipeline.messages import Data, Message, Notice

EFFORT_S = 60
# A channel with no sound for this long has failed, and is no mere dropout.
SILENT_S = 30


class Account(Data):
    """Effort is sent by the minute."""

    start: Place
    clock: bool = False
    since: float | None = None
    """The event time at which the effort not yet sent began."""
    unsent_s: float = 0.0
    duration_s: float = 0.0
    sound_s: float = 0.0
    invalid_s: float = 0.0
    first_invalid: Place | None = None
    until: float = 0.0
    """The event time at which its sound ends so far."""
    silent_s: float = 0.0
    """How long it has now been without sound."""

    def add(self, envelope: Envelope) -> Iterator[Message]:
        """The effort that this envelope completes, and word that the channel has fallen silent or come back."""
        place, sound_s = envelope.places[0], envelope.sound_s
        yield from self._silence(envelope)
        self.duration_s += envelope.duration_s
        self.sound_s += sound_s
        self.invalid_s += envelope.invalid_s
        if envelope.invalid_s and not self.first_invalid:
            self.first_invalid = place
        if sound_s:
            self.until = place.time + envelope.duration_s
            self.since = place.time if self.since is None else self.since
            self.unsent_s += envelope.duration_s
        if not sound_s or round(place.stream_s + ENVELOPE_S) % EFFORT_S == 0:
            yield from self.effort(envelope.sensor, envelope.channel)

    def at_rest(self) -> bool:
        """Whether no notice is in the making."""
        return not self.first_invalid and not self.silent_s and self.sound_s >= SHORTEST_S

    def _silence(self, envelope: Envelope) -> Iterator[Notice]:
        before_s, self.silent_s = self.silent_s, 0.0 if envelope.sound_s else self.silent_s + envelope.duration_s
        if (before_s >= SILENT_S) != (silent := self.silent_s >= SILENT_S):
            yield Notice(
                time=envelope.time - before_s if silent else envelope.time,
                sensor=envelope.sensor,
                level="warning" if silent else "info",
                place=f"{envelope.places[0].file or envelope.sensor}, channel {envelope.channel}",
                text=f"silent for {SILENT_S} s or more" if silent else "there is sound again",
                trouble="silent",
                channels=(envelope.channel,),
            )

    def effort(self, sensor: str, channel: int) -> Iterator[Effort]:
        """The effort not yet sent."""
        if self.since is not None and self.sound_s >= SHORTEST_S:
            yield Effort(time=self.since, sensor=sensor, channel=channel, clock=self.clock, duration_s=self.unsent_s)
        self.since, self.unsent_s = None, 0.0


def notices(sensor: str, accounts: dict[int, Account], whole_recording: bool) -> Iterator[Message]:
    """What the user should know of an ended stream. A recording of which nothing could be judged is an error."""
    judged = any(account.sound_s >= SHORTEST_S for account in accounts.values())
    failed = whole_recording and not judged
    causes: dict[tuple[str, str], list[int]] = {}
    for channel, account in accounts.items():
        place = account.first_invalid or account.start
        if account.start.stream_s == 0 and account.duration_s < SHORTEST_S:
            if account.start.file and account.start.offset_s > 0:  # one burst of a triggered recorder, among thousands
                continue
            text = f"{account.duration_s:.2g} s of sound is too short to judge; {SHORTEST_S:g} s is the least"
        elif account.first_invalid:
            fate = "they were skipped" if account.sound_s >= SHORTEST_S else "too little is left to judge"
            extent = f"{account.invalid_s:.3g} s in all, from about {place.offset_s:.0f} s"
            text = f"some samples are missing, NaN or unreadable ({extent}); {fate}"
        elif account.sound_s < SHORTEST_S <= account.duration_s and (failed or account.silent_s < SILENT_S):
            text = "silent, or so nearly that there is nothing to judge"
        else:
            continue
        causes.setdefault((place.file or sensor, text), []).append(channel)
    for (name, text), channels in causes.items():
        which = f", channel {', '.join(map(str, channels))}" if len(channels) < len(accounts) else ""
        yield Notice(
            time=accounts[channels[0]].start.time,
            sensor=sensor,
            level="error" if failed else "warning",
            place=name + which,
            text=text,
        )
