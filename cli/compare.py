"""`wakeline compare`."""

from pathlib import Path
from textwrap import shorten
from typing import Any

from wakeline.cli.output import plain, print_json, print_table
from wakeline.jobs import compare as stores
from wakeline.nodes.store import Fields, Store

# More than a person reads; --json has them all.
MOST_ROWS = 50


def compare(a: Path, b: Path, /, *, json: bool = False) -> None:
    """Show how two result stores differ, over the time that both listened to.

    Example: `wakeline replay night.mcap --graph new.toml --out trial`, then `wakeline compare results trial`

    Parameters
    ----------
    a
        A folder that `--out` of a run made.
    b
        Another.
    json
        Print each difference, and then the summary, as JSON lines.
    """
    with Store(a) as one, Store(b) as other:
        found, summary = stores.compare(one, other)
    if json:
        print_json([*found, summary])
        return
    print(plain(f"a: {a}"), plain(f"b: {b}"), sep="\n")
    if summary["settings"]:
        print_table(
            ["setting", "a", "b"], ((name, *map(_setting, values)) for name, values in summary["settings"].items())
        )
    if found:
        print_table(["start", "sensor", "channel", "what", "a → b"], map(_row, found[:MOST_ROWS]))
    if found[MOST_ROWS:]:
        print(f"and {len(found) - MOST_ROWS} more, which --json lists.")
    for name in ("passages", "contacts"):
        if name == "passages" or any(summary[name].values()):
            print(f"{name.capitalize()}: {', '.join(f'{n} {change}' for change, n in summary[name].items())}.")
    print("Hours listened to: {:.2f} in a, {:.2f} in b.".format(*(s / 3600 for s in summary["effort_s"])))
    if any(summary["outside_common_effort"]):
        text = "Left out, since the other run did not listen to that sensor then: {} passages in a, {} in b."
        print(text.format(*summary["outside_common_effort"]))
    if judged := summary["reviews"]["judged"]:
        print("Of {} reviewed passages, a agrees with {} and b with {}.".format(judged, *summary["reviews"]["agree"]))


def _row(one: Fields) -> tuple[object, ...]:
    changes = dict(one["changes"])
    words = []
    if times := changes.pop("time", None):
        words.append(f"start {times[1] - times[0]:+.0f} s")
    words += [f"{name} {_shown(old)} → {_shown(new)}" for name, (old, new) in changes.items()]
    if not words:
        lone = one["a"] or one["b"]
        names = ("duration_s", "cues", "line_hz", "shaft_hz", "blades", "labels")
        words = [f"{name} {_shown(lone[name])}" for name in names if lone.get(name)]
    start = one["start"] or f"{one['time']:.0f} s"
    return start, one["sensor"], one["channel"], f"{one['of']} {one['change']}", ", ".join(words)


def _setting(value: Any) -> object:
    return "(given)" if isinstance(value, dict) else shorten(str(value), 60) if isinstance(value, list) else value


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return "unknown" if value is None else f"{round(value, 2):g}" if isinstance(value, float) else str(value)
