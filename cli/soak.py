"""`wakeline soak`."""

from typing import Literal

from wakeline.cli.output import plain, print_json
from wakeline.pipeline.errors import InputError

Check = Literal["kills", "replay", "overload", "capacity", "latency", "endurance", "keys"]


def soak(
    *checks: Check,
    kills: int = 100,
    channels: int = 1000,
    seconds: float = 48.0,
    days: float = 7.0,
    seed: int = 0,
    json: bool = False,
) -> int:
    """Stress the live graph with crashes, overload and long runs, on simulated sound. All of it takes some minutes.

    Example: wakeline soak capacity --channels 200

    Parameters
    ----------
    checks
        The checks to run. By default, all.
    kills
        How many workers to kill.
    channels
        How many 48 kHz channels to carry. `latency` uses 64 at most.
    seconds
        How long each live run lasts.
    days
        The event time of `endurance`.
    seed
        Chooses the simulated vessels, and which workers are killed.
    json
        Print JSON lines.
    """
    from wakeline.bench import soak as soaking
    from wakeline.nodes.ingest.feeds.settings import MOST_CHANNELS

    if not (kills >= 2 and 1 <= channels <= MOST_CHANNELS and 0.1 <= seconds < 1e6 and 0 < days < 1e4 and seed >= 0):
        raise InputError(f"give 2 or more --kills, 1 to {MOST_CHANNELS} --channels, and positive --seconds and --days")
    scale = soaking.Scale(kills=kills, channels=channels, seconds=seconds, days=days, seed=seed)
    failed = False
    for record in soaking.soak(checks or list(soaking.CHECKS), scale):
        failed |= not record["passed"]
        if json:
            print_json([record])
        else:
            print(
                plain(f"{record['check']:<10} {'pass' if record['passed'] else 'FAIL'}  {record['summary']}"),
                flush=True,
            )
    return int(failed)
