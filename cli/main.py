"""The commands. Each one's module is imported only when it runs."""

import gc
import os
import sys
from typing import TYPE_CHECKING

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.terminal import command_words, prepare_output

if TYPE_CHECKING:
    from cyclopts import App

COMMANDS = {
    "demo": ("demo:demo", "Run the whole graph on a simulated scene, beside its truth."),
    "analyze": ("analyze:analyze", "Find vessel passages in recordings."),
    "scan": ("scan:scan", "Show an archive's span, gaps, overlaps and bad files."),
    "listen": ("listen:listen", "Find vessel passages in a live feed."),
    "run": ("graph:run", "Run a graph file."),
    "check": ("graph:check", "Check a graph file, and draw it."),
    "init": ("graph:init", "Write a starter graph."),
    "status": ("status:status", "Show each node of a running graph."),
    "keys": ("keys:keys", "Make the keys for a graph on several machines."),
    "replay": ("replay:replay", "Feed a recording through its graph, or another."),
    "compare": ("compare:compare", "Show how two result stores differ."),
    "console": ("console:console", "Serve the console on a result store."),
    "report": ("report:report", "Write an HTML report of a result store."),
    "export": ("export:export", "Write a result store as tables, labels or clips."),
    "simulate": ("simulate:simulate", "Write a simulated recording, with its truth."),
    "blades": ("blades:app", "Read shaft rate and blade count; train on your own labels."),
    "clutter": ("clutter:app", "Teach the tracker what is no vessel, from your own reviews."),
    "hrrp": ("hrrp:app", "Classify radar range profiles."),
    "identify": ("identify:app", "Identify batches of feature rows by Mean Shift."),
    "imagery": ("imagery:app", "Match ship images across sensors."),
    "track": ("track:track", "Follow vessels in radar plots, bearings or an NMEA log."),
    "bench": ("bench:bench", "Measure nodes and graphs on this machine."),
    "soak": ("soak:soak", "Stress a graph with crashes, overload and long runs."),
}


def _version() -> str:
    from importlib.metadata import version

    return version("wakeline")


def _overview() -> None:
    print("Usage: wakeline COMMAND\n\nVessel passages from sound, classes from radar and images, fused.\n")
    for name, (_, summary) in COMMANDS.items():
        print(f"  {name:<10}{summary}")
    print("\nRun `wakeline COMMAND --help` for its options and an example, or `wakeline --version`.")


def parser() -> "App":
    """Every command, each imported only when it is used."""
    from cyclopts import App, Parameter

    app = App(name="wakeline", version=_version, help_formatter="plain", default_parameter=Parameter(negative=()))
    for name, (target, _) in COMMANDS.items():
        app.command(f"wakeline.cli.{target}", name=name)
    return app


def main() -> None:
    """Run the command line. A command's return value is its exit status."""
    # Imports make many objects and little garbage, so collecting it as often as usual only slows the start.
    gc.set_threshold(100_000)
    prepare_output()
    # The graph's workers are the parallelism, and a pool of BLAS threads takes longer to start than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Looking for plug-ins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        words = command_words(patterns=["--files"])
        # The parser takes longer to import than NumPy, and the list of commands does not need it.
        if set(words) <= {"help", "--help", "-h"}:
            _overview()
        else:
            parser()([*words[1:], "--help"] if words[0] == "help" else words)
    except BrokenPipeError:
        # The reader, such as `head`, has what it wants. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
    except InputError as error:
        sys.exit(f"wakeline: {error}")
    except OSError as error:
        sys.exit(f"wakeline: {error.filename}: {error.strerror}" if error.filename else f"wakeline: {error}")
    finally:
        gc.freeze()  # spares the interpreter a last search through all of Numba's objects
