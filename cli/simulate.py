"""`wakeline simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from wakeline.cli.output import print_json, print_table, progress, say


def simulate(
    out: Path,
    *,
    duration: Annotated[float, Parameter(validator=Number(gt=0, lte=366 * 86400))] = 600,
    rate: int = 32000,
    vessels: Annotated[int, Parameter(validator=Number(gte=0, lte=1000))] = 1,
    shaft_hz: Annotated[float | None, Parameter(validator=Number(gte=0.5, lte=100))] = None,
    blades: Literal[3, 4, 5, 6, 7] | None = None,
    snr_db: Annotated[float, Parameter(validator=Number(gte=-60, lte=60))] = 6,
    sound: tuple[str, ...] = (),
    gain_db: Annotated[float, Parameter(validator=Number(gte=-60, lte=60))] = 0,
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
    force: bool = False,
    json: bool = False,
) -> None:
    """Write a simulated recording, and its truth beside it as NAME.truth.jsonl.

    Example: wakeline simulate harbour.flac --duration 1800 --vessels 3 --sound shrimp

    Parameters
    ----------
    out
        The file to write: .wav or .flac, or .mp3, .mp4 or .ts to pass the sound through a lossy codec.
    duration
        Seconds.
    rate
        Samples a second.
    vessels
        How many pass, one after another.
    shaft_hz
        Their shaft rate. Random by default.
    blades
        Their blade count. Random by default.
    snr_db
        Their level over the calm sea at their closest, between 1 and 10 kHz.
    sound
        Add waves, shrimp, rain, song, bombs, clicks, pulses, echosounder, hum, tones, whales, creaks, calls, barks,
        buzz, chorus, sonar, ticks, generator or whine. May be repeated.
    gain_db
        The recorder's gain. It clips from about 35 dB.
    seed
        The same seed gives the same sound.
    force
        Replace a file that is already there.
    json
        Print the truth as JSON lines.
    """
    import numpy as np

    from wakeline.pipeline.errors import InputError
    from wakeline.replay.simulate.scene import Scene, traffic

    if out.exists() and not force:
        raise InputError(f"{out}: this file is already there; add --force to replace it")
    passing = traffic(np.random.default_rng(seed), duration, vessels, shaft_hz=shaft_hz, blades=blades, snr_db=snr_db)
    scene = Scene(duration_s=duration, rate_hz=rate, vessels=passing, sounds=sound, gain_db=gain_db, seed=seed)
    with progress("Simulating") as report:
        scene.write(out, report)
    truth = out.with_suffix(".truth.jsonl")
    scene.write_truth(truth)
    say(f"Wrote {out} and {truth}")
    if json:
        print_json(scene.truth())
    elif passing:
        columns = ("offset_s", "duration_s", "shaft_hz", "blades", "snr_db")
        rows = ([record[column] for column in columns] for record in scene.truth())
        print_table(("From (s)", "Lasts (s)", "Shaft (Hz)", "Blades", "SNR (dB)"), rows)
