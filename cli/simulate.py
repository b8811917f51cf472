"""`wakeline simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from wakeline.cli.output import print_json, print_table, progress, say
from wakeline.pipeline.errors import InputError

if TYPE_CHECKING:
    from wakeline.formats.arrays import Array

_HEADINGS = {
    "offset_s": "From (s)",
    "duration_s": "Lasts (s)",
    "shaft_hz": "Shaft (Hz)",
    "blades": "Blades",
    "snr_db": "SNR (dB)",
    "bearing_deg": "Bearing",
}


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
    hydrophones: Annotated[int, Parameter(validator=Number(gte=1, lte=64))] = 1,
    sensors: Path | None = None,
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
    force: bool = False,
    json: bool = False,
) -> None:
    """Write a simulated recording, and its truth beside it as NAME.truth.jsonl.

    Example: wakeline simulate harbour.flac --duration 1800 --vessels 3 --sound shrimp

    Example: wakeline simulate ring.wav --hydrophones 8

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
    hydrophones
        More than one make an array: a ring 0.8 m across. Its sensors file is written as NAME.sensors.toml.
    sensors
        Simulate the array in this sensors file instead.
    seed
        The same seed gives the same sound.
    force
        Replace a file that is already there.
    json
        Print the truth as JSON lines.
    """
    import numpy as np

    from wakeline.replay.simulate.scene import Scene, traffic

    if sensors and hydrophones > 1:
        raise InputError("give either --hydrophones or --sensors")
    truth, ring_file = out.with_suffix(".truth.jsonl"), out.with_suffix(".sensors.toml")
    for path in (out, ring_file) if hydrophones > 1 else (out,):
        if path.exists() and not force:
            raise InputError(f"{path}: this file is already there; add --force to replace it")
    rng = np.random.default_rng(seed)
    passing = traffic(rng, duration, vessels, shaft_hz=shaft_hz, blades=blades, snr_db=snr_db)
    given: dict[str, Any] = {"duration_s": duration, "rate_hz": rate, "sounds": sound, "gain_db": gain_db, "seed": seed}
    scene = Scene(vessels=passing, **given)
    if sensors or hydrophones > 1:
        from wakeline.replay.simulate.arrays import ArrayScene, random_course, ring

        array = _array_in(sensors) if sensors else ring(hydrophones)
        scene = array_scene = ArrayScene(
            vessels=passing, array=array, courses=[random_course(rng) for _ in passing], **given
        )
    with progress("Simulating") as report:
        scene.write(out, report)
    scene.write_truth(truth)
    say(f"Wrote {out} and {truth}")
    if hydrophones > 1:
        array_scene.write_sensors(ring_file)
        say(f"To hear it as an array: wakeline analyze {out} --sensors {ring_file}")
    if json:
        print_json(scene.truth())
    elif records := scene.truth():
        columns = [column for column in _HEADINGS if column in records[0]]
        print_table([_HEADINGS[column] for column in columns], ([it[column] for column in columns] for it in records))


def _array_in(path: Path) -> "Array":
    from wakeline.formats.arrays import Array
    from wakeline.formats.sensors import read_sensors

    arrays = {Array.of(sensor) for sensor in read_sensors(path).values() if sensor.elements_m}
    if len(arrays) != 1:
        raise InputError(f"{path}: one recorder with elements_m is needed, and it has {len(arrays)}")
    return arrays.pop()
