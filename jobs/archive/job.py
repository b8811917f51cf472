"""One `analyze` job: its plan, its graph, and its results."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from wakeline.formats.sensors import ANY, find_sensor
from wakeline.jobs.acoustic import Analysis, Tables, acoustic_nodes, checked_graph
from wakeline.jobs.archive.ledger import take_stock
from wakeline.jobs.archive.nodes import Assembler, Reader, Work
from wakeline.jobs.archive.resume import ResumedFusion, Resumption, close, resume
from wakeline.nodes.store import Fields, Store, Writer, differences
from wakeline.pipeline.errors import InputError, require
from wakeline.pipeline.forks import usable_cores
from wakeline.pipeline.graph import MOST_SHARDS, Graph
from wakeline.pipeline.identity import model_hashes, run_record
from wakeline.pipeline.messages import Message, Record
from wakeline.pipeline.progress import Progress

# Rough costs in seconds of one core, which only decide how many processes are worth starting.
_READ_SAMPLE_S, _READ_SECOND_S, _READ_FILE_S = {"pcm": 2e-9, "soundfile": 1e-8, "av": 2e-8}, 4e-5, 5e-4
_TRACK_SECOND_S, _TRACK_STREAM_S = 1.2e-4, 3e-3
# A process takes a good part of a second to start, so a fifth of one's work does not earn another.
_WORTH_A_PROCESS_S, _SPARE = 1.0, 0.2
# A reader waits this long on a busy cluster before it counts as hung.
_CLUSTER_PATIENCE_S = 24 * 3600.0


class Job:
    """Reads the files' headers, and the store if there is one. Run `graph`, and pass its output through `results`.

    Args:
        cores: How many to use. By default, all.
        cluster: The address of a Dask scheduler, which then does the work before the tracker.
        whole: Send the sound itself through the plain graph, so that it can be recorded.
        progress: Called with how many headers are read, and of how many.
    """

    def __init__(
        self,
        paths: Sequence[str | Path],
        analysis: Analysis,
        *,
        cores: int | None = None,
        cluster: str | None = None,
        whole: bool = False,
        progress: Progress | None = None,
    ) -> None:
        if cores is not None and cores < 1:
            raise InputError("--cores: at least 1 is needed")
        if cluster:
            require("distributed", "cluster")
        if cluster and whole:
            raise InputError("--record cannot be used with --cluster, where the sound stays on the workers")
        self._out, self._ais = analysis.out, bool(analysis.ais_logs)
        self._cores = min(cores or usable_cores(), MOST_SHARDS)
        # Settings are checked before the headers are read, which can take a minute.
        plain = checked_graph(acoustic_nodes({"paths": [Path()]}, analysis))
        with ExitStack() as stack:
            writer = analysis.out and stack.enter_context(Writer(analysis.out))
            store = stack.enter_context(Store(analysis.out)) if analysis.out else None
            self.catalog = take_stock(paths, analysis.sensors, store, progress)
            resumed = self.catalog.resumed
            if writer and store:
                _keep_settings(writer, store, _settings(plain, analysis), resumed)
            self._left = resume(self.catalog.streams, store if resumed else None, ais=self._ais)
        # Names that the folders qualify, and files with no clock, have their own entries from here on.
        own = {
            name: sensor
            for name, sensor in self.catalog.sensors.items()
            if analysis.sensors and sensor.model_fields_set and find_sensor(analysis.sensors, name) is not sensor
        }
        analysis = replace(analysis, sensors={**analysis.sensors, **own})
        source = {"paths": list(paths), "sensors": dict(analysis.sensors)}
        nodes = acoustic_nodes(source, analysis, {stream.sensor for stream in self.catalog.streams if stream.clock})
        if whole and resumed:
            raise InputError(f"{analysis.out}: it holds results already. A recorded run needs a new folder")
        if not whole:
            self._split(nodes, cluster)
        self.graph = checked_graph(nodes)
        self.options: dict[str, Any] = {"hang_s": _CLUSTER_PATIENCE_S} if cluster else {}
        """For `Run`."""
        if analysis.out:
            # How the work is shared out has no bearing on the results, so the store is told of the plain graph.
            record = run_record(plain)
            record.fields["graph"]["nodes"]["audio"]["paths"] = [str(Path(path).absolute()) for path in paths]
            self.options["opening"] = [record]

    @property
    def files_done(self) -> int:
        """How many of the files an earlier run finished."""
        pieces = [piece for stream in self.catalog.streams for piece in stream.pieces]
        return len({it.header.path for it in pieces} - {it.header.path for it in pieces if it.done < it.frames})

    @property
    def sound_s(self) -> float:
        """The length of the sound that is new."""
        streams = self.catalog.streams
        return sum(max(0, piece.frames - piece.done) / it.rate_hz for it in streams for piece in it.pieces)

    @property
    def brief(self) -> bool:
        """Whether starting workers would take longer than they save."""
        return sum(_costs_s(self._left)[:2]) < _WORTH_A_PROCESS_S

    def results(self, messages: Iterable[Message], stopped: Callable[[], bool]) -> Iterator[Message]:
        """The graph's output, less the passages that the store already had just so."""
        stale = dict(self._left.unsettled)
        for message in messages:
            if isinstance(message, Record) and message.fields["type"] == "passage":
                stored = stale.get(message.fields["id"])
                if message.fields["state"] == "ended":
                    stale.pop(message.fields["id"], None)
                if stored and stored == message.fields | {"time": stored["time"]}:
                    continue
            yield message
        if (stale or self._left.joins) and self._out and not stopped():
            # The edge of an earlier run's sound forced a verdict, which the sound beyond it has not borne out.
            close(self._left, stale, self._out)

    def _split(self, nodes: Tables, cluster: str | None) -> None:
        left = self._left
        last = {portion.stream.sensor: portion.stream.pieces[-1].id for portion in left.portions if self._ais}
        work = Work(left.portions, self.catalog.notices, frozenset(last.values()))
        readers, trackers = _processes(left, self._cores)
        readers = 1 if cluster else readers
        del nodes["demon"], nodes["levels"]
        names = ["cluster"] if cluster else [f"reader-{number}" for number in range(readers)]
        for number, name in enumerate(names):
            nodes[name] = {"kind": Reader, "work": work, "reader": number, "readers": readers, "cluster": cluster}
        nodes["audio"] = {"kind": Assembler, "inputs": names, "process": "tracker", "work": work}
        nodes["tracker"] |= {"inputs": ["audio"], "shards": trackers}
        nodes["blades"]["shards"] = trackers
        nodes["loudness"]["inputs"] = ["audio", "blades"]
        if left.settled:
            nodes["fusion"] |= {"kind": ResumedFusion, "left": left}


def _costs_s(left: Resumption) -> tuple[float, float, float]:
    """Of all the reading, of all the tracking, and of the tracking of the longest channel."""
    reading_s = tracking_s = longest_s = 0.0
    for stream, first in left.portions:
        header, length_s = stream.pieces[0].header, (stream.stop - first) / stream.rate_hz
        reading_s += (stream.stop - first) * header.channels * _READ_SAMPLE_S[header.decoder]
        reading_s += length_s * len(stream.channels) * _READ_SECOND_S + len(stream.pieces) * _READ_FILE_S
        one_channel_s = length_s * _TRACK_SECOND_S + _TRACK_STREAM_S
        tracking_s, longest_s = tracking_s + one_channel_s * len(stream.channels), max(longest_s, one_channel_s)
    return reading_s, tracking_s, longest_s


def _processes(left: Resumption, cores: int) -> tuple[int, int]:
    """How many readers and how many trackers."""
    reading_s, tracking_s, longest_s = _costs_s(left)
    # Each stage gets enough processes to keep up, were all the work spread evenly. One channel has one tracker.
    each_s = max((reading_s + tracking_s) / cores, _WORTH_A_PROCESS_S, longest_s)
    return max(1, math.ceil(reading_s / each_s - _SPARE)), max(1, math.ceil(tracking_s / each_s - _SPARE))


def _settings(graph: Graph, analysis: Analysis) -> Fields:
    """All that bears on every sensor's results. A model counts by its content."""
    everyone = analysis.sensors.get(ANY)
    blades: dict[str, Any] = graph.nodes["blades"].settings.model_dump(mode="json")
    return {
        "false_per_day": graph.nodes["tracker"].settings.model_dump()["false_per_day"],
        "prior": blades["prior"],
        "model": blades["model"] and model_hashes(graph)["blades.model"][:16],
        "ais": bool(analysis.ais_logs),
        "timezone": everyone and everyone.timezone,
        "time_format": everyone and everyone.time_format,
    }


def _keep_settings(writer: Writer, store: Store, settings: Fields, resumed: bool) -> None:
    """Refuse other settings than those of the store's results. Note them in a store that has none."""
    stored = store.record("settings", "analyze")
    has_results = resumed or store.channels() or store.count()
    if has_results and stored:
        if changes := differences(stored["settings"], settings):
            listed = "; ".join(f"{key} was {was}, and is now {now}" for key, (was, now) in changes.items())
            cause = f"its results were analysed with other settings ({listed}). Give --out a new folder"
            raise InputError(cause, place=store.folder)
    elif has_results and not resumed:
        raise InputError("its results come from another command. Give --out a new folder", place=store.folder)
    else:
        writer.add(Record(time=0.0, sensor="", fields={"type": "settings", "id": "analyze", "settings": settings}))
        writer.commit()
