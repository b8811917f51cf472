"""The live graph at full load, past it, and for days."""

import math
import threading
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from wakeline.bench.soak.station import (
    START,
    Array,
    Scale,
    Sender,
    Usage,
    Verdict,
    drive,
    metered,
    unbalanced,
    usage,
    wait,
)
from wakeline.formats.times import parse_time
from wakeline.nodes.messages.acoustic import ENVELOPE_S
from wakeline.nodes.store import Store
from wakeline.pipeline.messages import Record
from wakeline.pipeline.run import Run
from wakeline.pipeline.system.resources import on_cores

RATE_HZ = 48_000
# Under load, one channel in this many hears a vessel all the time.
BUSY_ONE_IN = 10
# Longer than the tracker looks back, so that the sea's own repeats make no comb.
LOOP_S = 128
# A sender that falls further behind than this is no longer live.
LATE_S = 1.0
LATENCY_CHANNELS, LATENCY_S = 64, 0.050
# The vessel of `latency` sets in with a segment, and the sound is live from a second before that segment's end.
ARRIVAL_S, LIVE_FROM_S = 30, 39
# Enough sound for a passage to be announced, and so for every kernel to be compiled.
WARM_S = 40
# Memory counts as flat within this share and this much: allocators keep some of what is freed.
GROWTH, SLACK_MB = 0.10, 20.0
HOUR_S = 3600


def _array(scale: Scale) -> Array:
    busy = math.ceil(scale.channels / BUSY_ONE_IN)
    return Array(RATE_HZ, scale.channels, busy, LOOP_S, [(0, LOOP_S)], scale.seed)


def _flat(before_mb: float, after_mb: float) -> bool:
    return after_mb <= before_mb * (1 + GROWTH) + SLACK_MB


def _meter(records: list[Record]) -> tuple[float, float]:
    fields = next(record.fields for record in records if record.fields["type"] == "meter")
    return fields["heard_s"], fields["dropped_s"]


def _flat_out(out: Path, array: Array, wall_s: float) -> float:
    """The graph's speed over real time, on a sender that waits for it."""
    sender, marks = Sender(array), []
    run = Run(sender.graph(out, start=START, buffer_s=0.5))

    def send(_: threading.Event) -> None:
        with sender.connected():
            sender.play(2 * ENVELOPE_S)
            marks.append((time.monotonic(), sender.sent_s))
            while time.monotonic() - marks[0][0] < wall_s:
                sender.play(ENVELOPE_S)
            marks.append((time.monotonic(), sender.sent_s))

    drive(run, send)
    return (marks[1][1] - marks[0][1]) / (marks[1][0] - marks[0][0])


def _compile(folder: Path, seed: int) -> None:
    """On a first run the kernels are compiled, which must not be taken for load."""
    sender = Sender(Array(RATE_HZ, 2, 1, WARM_S, [(0, WARM_S)], seed))

    def send(_: threading.Event) -> None:
        with sender.connected():
            sender.play(WARM_S)

    drive(Run(sender.graph(folder / "warm", start=START)), send)


def capacity(folder: Path, scale: Scale) -> Verdict:
    """Two cores carry 1,000 live 48 kHz channels with no drop. The sender shares them."""
    _compile(folder, scale.seed)
    sender, used = Sender(_array(scale)), []

    def send(_: threading.Event) -> None:
        with sender.connected():
            used.append(usage(run))
            sender.play(scale.seconds, 1)
            used.append(usage(run))

    with on_cores(2) as cores:
        run = Run(metered(sender.graph(folder / "out")), checkpoints=folder / "checkpoints")
        heard_s, dropped_s = _meter(drive(run, send))
    busy = (used[1].cpu_s - used[0].cpu_s) / scale.seconds
    passed = math.isclose(heard_s, sender.sent_s) and not unbalanced(run) and sender.late_s < LATE_S
    summary = f"{scale.channels:,} channels for {scale.seconds:g} s: {dropped_s:.1f} s dropped"
    summary += f", {busy:.2f} of {cores} cores used, {used[1].memory_mb:,.0f} MB"
    summary += f"; the sender fell {sender.late_s:.1f} s behind" * (sender.late_s >= LATE_S)
    figures = {"channels": scale.channels, "dropped_s": round(dropped_s, 3), "cores_used": round(busy, 2)}
    return Verdict(passed, summary, figures | {"memory_mb": round(used[1].memory_mb)})


def overload(folder: Path, scale: Scale) -> Verdict:
    """At twice the load that the machine can carry, memory stays bounded and every second is accounted for."""
    _compile(folder, scale.seed)
    array = _array(scale)
    carried = _flat_out(folder / "measure", array, scale.seconds / 4)
    sender, memory_mb = Sender(array, publish=True), []
    # The buffer has to fill within the first third, also in a short check.
    graph = sender.graph(folder / "out", start=START, buffer_s=min(60, carried * scale.seconds / 8))
    run = Run(metered(graph), checkpoints=folder / "checkpoints", checkpoint_s=min(5, scale.seconds / 8))

    def send(_: threading.Event) -> None:
        with sender.connected():
            sender.play(2 * carried * scale.seconds, 2 * carried)

    def watch(over: threading.Event) -> None:
        while not over.wait(scale.seconds / 96) and sender.sent_s < 1.99 * carried * scale.seconds:
            memory_mb.append(usage(run).memory_mb)

    heard_s, dropped_s = _meter(drive(run, send, watch))
    middle_mb, last_mb = (float(third.max(initial=0)) for third in np.array_split(memory_mb, 3)[1:])
    lost_s = sender.sent_s - heard_s - dropped_s
    faults = [f"{name} does not balance" for name in unbalanced(run)]
    faults += [f"{lost_s:.3f} s are not accounted for"] * (abs(lost_s) > 1e-3) + ["nothing was dropped"] * (
        not dropped_s
    )
    faults += ["memory grew"] * (not _flat(middle_mb, last_mb))
    offered = 2 * scale.seconds / (scale.seconds + sender.late_s)
    summary = (
        f"{offered:.1f} times the {carried * scale.channels:,.0f} channels carried:"
        f" {sender.sent_s:.1f} s sent = {heard_s:.1f} heard"
        f" + {dropped_s:.1f} dropped; memory {middle_mb:,.0f}, then {last_mb:,.0f} MB"
    )
    figures: dict[str, object] = {
        "channels_carried": round(carried * scale.channels),
        "sent_s": sender.sent_s,
        "heard_s": round(heard_s, 3),
    }
    figures |= {
        "dropped_s": round(dropped_s, 3),
        "unbalanced": unbalanced(run),
        "memory_mb": [round(middle_mb), round(last_mb)],
    }
    return Verdict(not faults, "; ".join([*faults, summary]), figures)


def latency(folder: Path, scale: Scale) -> Verdict:
    """A vessel reaches 64 channels at once. A result is stored within 50 ms of its window's last sample, at p99.

    A result is a new or longer passage, as another reader of the store sees it. Its window is the envelope that
    holds the passage's end.
    """
    _compile(folder, scale.seed)
    channels, out = min(LATENCY_CHANNELS, scale.channels), folder / "out"
    sender = Sender(Array(RATE_HZ, channels, channels, LOOP_S, [(ARRIVAL_S, LOOP_S)], scale.seed))
    run = Run(sender.graph(out, start=START), checkpoints=folder / "checkpoints")
    origins: list[float] = []  # the moment that stands for the first sample, once the sound is live
    announcements_s: list[float] = []
    updates_s: list[float] = []
    ending = threading.Event()

    def ends_s(store: Store) -> dict[str, float]:
        return dict(
            map(tuple, store.query("SELECT id, round(time + duration_s - ?, 3) FROM passages", [parse_time(START)]))
        )

    def send(over: threading.Event) -> None:
        with sender.connected():
            sender.play(LIVE_FROM_S)
            wait(partial(_resting, run), over)
            origins.append(time.monotonic() - sender.sent_s)
            sender.play(scale.seconds + 1, 1)
            wait(partial(_resting, run), over)
            ending.set()

    def watch(over: threading.Event) -> None:
        with Store(out) as store:
            version, known = None, dict[str, float]()
            while not (ending.wait(0.001) or over.is_set()):
                if version != (version := next(store.query("PRAGMA data_version"))[0]):
                    before, known, now = known, ends_s(store), time.monotonic()
                    for id, end_s in known.items() - before.items() if origins else ():
                        window_end = origins[0] + ENVELOPE_S * math.ceil(end_s / ENVELOPE_S)
                        (updates_s if id in before else announcements_s).append(now - window_end)

    drive(run, send, watch)
    if not announcements_s:
        return Verdict(False, "no passage was announced while the sound was live: raise --seconds", {"results": 0})
    delays_s = announcements_s + updates_s
    median_ms, worst_ms = _percentile_ms(delays_s, 50), _percentile_ms(delays_s, 99)
    summary = f"{len(delays_s)} results on {channels} channels:"
    summary += f" {median_ms} ms at the median, {worst_ms} ms at the 99th percentile"
    figures: dict[str, object] = {"results": len(delays_s), "median_ms": median_ms, "p99_ms": worst_ms}
    for kind, some_s in ("announcements", announcements_s), ("updates", updates_s):
        if some_s:
            figures[f"{kind}_p99_ms"] = _percentile_ms(some_s, 99)
            summary += f"; {len(some_s)} {kind} alone, {_percentile_ms(some_s, 99)} ms"
    return Verdict(worst_ms < 1000 * LATENCY_S, summary, figures)


def _percentile_ms(delays_s: list[float], percent: float) -> float:
    return round(1000 * float(np.percentile(delays_s, percent)), 1)


def _resting(run: Run) -> bool:
    """Whether the graph has caught up: over half a second it uses less than a fifth of a core."""
    before = usage(run).cpu_s
    time.sleep(0.5)
    return usage(run).cpu_s - before < 0.1


def endurance(folder: Path, scale: Scale) -> Verdict:
    """Over seven days of event time, memory and open files stay flat after the first hour."""
    sound_s = max(scale.days * 24, 2) * HOUR_S
    sender = Sender(Array(8000, 1, 1, HOUR_S / 2, [(200, 500), (1000, 1200)], scale.seed))
    # Event time runs thousands of times faster than the clock, and so must the checkpoints that free the links.
    run = Run(sender.graph(folder / "out", start=START), checkpoints=folder / "checkpoints", checkpoint_s=0.1)
    samples: list[Usage] = []

    def send(_: threading.Event) -> None:
        with sender.connected():
            sender.play(sound_s)

    def sample(record: Record) -> None:
        if record.time - parse_time(START) > HOUR_S and all(it["state"] == "running" for it in run.status()["nodes"]):
            samples.append(usage(run))

    records = drive(run, send, each=sample)
    if len(samples) < 2:
        return Verdict(False, f"only {len(records)} passages were found", {})
    some = max(min(len(samples) // 2, 8), 1)
    (first_mb, last_mb), (first_files, last_files) = (
        [median(part) for part in (values[:some], values[-some:])] for values in list(zip(*samples, strict=True))[:2]
    )
    summary = f"{sound_s / 24 / HOUR_S:.3g} days, {len(records):,} passages:"
    summary += f" memory {first_mb:,.0f}, then {last_mb:,.0f} MB; open files {first_files:g}, then {last_files:g}"
    figures = {
        "passages": len(records),
        "memory_mb": [round(first_mb), round(last_mb)],
        "files": [first_files, last_files],
    }
    return Verdict(_flat(first_mb, last_mb) and last_files <= first_files + 1 and not unbalanced(run), summary, figures)
