"""Trials of the whole acoustic chain on simulated sound: what it invents, what it keeps apart, and how sure it is."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wakeline.jobs.blades.labelled import NEAR
from wakeline.nodes.blades.node import Blades
from wakeline.nodes.blades.settings import BladesSettings
from wakeline.nodes.demon.node import Demon
from wakeline.nodes.lofar.node import Lofar, Transits, TransitsSettings
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.nodes.tracker.node import Tracker
from wakeline.nodes.tracker.settings import TrackerSettings
from wakeline.pipeline.messages import Gap, Message
from wakeline.pipeline.node import Node, Settings
from wakeline.pipeline.progress import Progress
from wakeline.replay.simulate import sea
from wakeline.replay.simulate.propellers import random_propeller
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import Vessel, random_vessel

Record = dict[str, Any]
SEA_S = 600  # the mix of sounds changes this often
PROBABILITY_BINS = (0, 0.5, 0.7, 0.9, 1.01)


def passages_in(scene: Scene, *, transits: bool = False) -> list[Passage]:
    """The ended passages under default settings: those heard by a propeller and, on request, as `transits` too."""

    def audio() -> Iterator[Message]:
        first = 0
        for block in scene.blocks():
            at, rate_hz = first / scene.rate_hz, scene.rate_hz
            yield Audio(
                time=at, offset_s=at, sensor="", samples=block[:, None], rate_hz=rate_hz, first=first, channels=(0,)
            )
            first += len(block)
        yield Gap(time=scene.duration_s, sensor="", cause="end")

    def through(nodes: list[Node], message: Message) -> list[Message]:
        messages = [message]
        for node in nodes:
            messages = [out for it in messages if isinstance(it, node.accepts) for out in node.step(it)]
        return messages

    tracker = Tracker(TrackerSettings(spectra=False, features=False))
    paths: list[list[Node]] = [[Lofar(Settings()), Transits(TransitsSettings()), tracker]] if transits else []
    paths.append([Demon(Settings()), tracker])
    heard = [out for message in audio() for path in paths for out in through(path, message)]
    ended = [message for message in heard if isinstance(message, Passage) and message.state == "ended"]
    blades = Blades(BladesSettings())
    return [read for passage in ended for read in blades.step(passage)]


def empty_sea(hours: float, rng: np.random.Generator, progress: Progress) -> Iterator[Record]:
    """The passages in a sea with no vessel, and with up to three other sounds at a time."""
    count, false = max(round(hours * 3600 / SEA_S), 1), []
    for done in range(count):
        progress(done, count)
        sounds = rng.choice(list(sea.SOUNDS), rng.integers(4), replace=False).tolist()
        scene = Scene(duration_s=SEA_S, sounds=sounds, seed=int(rng.integers(2**32)))
        for passage in passages_in(scene, transits=True):
            what = f"{passage.line_hz} Hz" if passage.line_hz else "a transit"
            false.append(f"{what} in {' + '.join(sounds) or 'calm'} (seed {scene.seed})")
    yield {"trial": f"false passages in {count * SEA_S / 3600:.3g} h of mixed sea", "count": len(false), "which": false}


def following(count: int, rng: np.random.Generator, progress: Progress) -> Iterator[Record]:
    """How often each vessel of a hard scene is exactly one passage."""

    def vessel(**given: float) -> Vessel:
        return random_vessel(rng, shaft_hz=None, blades=None, **{"duration_s": 180.0, **given})

    kinds: dict[str, Callable[[], list[Vessel]]] = {
        "two vessels at once": lambda: [vessel(), vessel(start_s=rng.uniform(0, 40))],
        "speed changed by 30%": lambda: [vessel(speed_change=rng.choice([-0.3, 0.3]), change_s=rng.uniform(10, 120))],
        "fading by 5 dB": lambda: [vessel(snr_db=0, fading_db=5)],
        "twin shafts": lambda: [vessel(twin=rng.uniform(0.003, 0.02))],
        "beside another sound": lambda: [vessel()],
    }
    for number, (name, vessels) in enumerate(kinds.items()):
        right = 0
        for done in range(count):
            progress(number * count + done, len(kinds) * count)
            sounds = [list(sea.SOUNDS)[done % len(sea.SOUNDS)]] if name.startswith("beside") else []
            scene = Scene(duration_s=180, vessels=vessels(), sounds=sounds, seed=int(rng.integers(2**32)))
            found = passages_in(scene)
            matched = all(any(is_of(passage, one) for passage in found) for one in scene.vessels)
            right += matched and len(found) == len(scene.vessels)
        yield {"trial": f"one passage a vessel: {name}", "count": right, "of": count}


def calibration(count: int, rng: np.random.Generator, progress: Progress) -> Iterator[Record]:
    """How often the best candidate is right, by its probability, in a fleet that follows the default prior."""
    prior, readings = np.array(Blades(BladesSettings()).model.prior), []
    for done in range(count):
        progress(done, count)
        propeller = random_propeller(rng, blades=3 + int(rng.choice(len(prior), p=prior / prior.sum())))
        heard = random_vessel(rng, duration_s=40, snr_db=rng.uniform(-4, 8), approach_db=2)
        scene = Scene(duration_s=40, vessels=[replace(heard, propeller=propeller)], seed=int(rng.integers(2**32)))
        for best in (candidate for passage in passages_in(scene)[:1] for candidate in passage.candidates[:1]):
            readings.append(
                (best.p, best.blades == propeller.blades and abs(best.shaft_hz / propeller.shaft_hz - 1) < NEAR)
            )
    p, right = np.array(readings).reshape(-1, 2).T
    bins = np.digitize(p, PROBABILITY_BINS)
    for chosen in (bins == number for number in np.unique(bins)):
        trial = f"right, where the mean probability was {p[chosen].mean():.2f}"
        yield {"trial": trial, "count": int(right[chosen].sum()), "of": int(chosen.sum())}


def is_of(passage: Passage, vessel: Vessel) -> bool:
    """Whether the passage's comb is a harmonic of the vessel's shaft, up to the blade rate, at one of its speeds."""
    speeds = vessel.propeller.shaft_hz * np.linspace(1, 1 + vessel.speed_change, 9)
    lines_hz = np.outer(speeds, np.arange(1, vessel.propeller.blades + 1))
    return passage.line_hz is not None and bool((np.abs(passage.line_hz / lines_hz - 1) < NEAR).any())
