"""One `analyze` job: its graph, its plan, and its results."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from wakeline.formats.sensors import find_sensor, gather_sensors
from wakeline.jobs.acoustic import Analysis, Tables, acoustic_nodes, checked_graph, with_choices
from wakeline.jobs.archive.graphs import read_graph
from wakeline.jobs.archive.ledger import take_stock
from wakeline.jobs.archive.resume import Planner
from wakeline.jobs.archive.settings import bearing_settings, keep_settings
from wakeline.jobs.archive.tasks import Portion, plan_tasks
from wakeline.jobs.archive.unfinished import JobPlan, Unfinished
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.nodes.store import Store, Writer
from wakeline.pipeline.errors import InputError, require
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.identity import run_record
from wakeline.pipeline.messages import Message, Notice, Record
from wakeline.pipeline.progress import Progress
from wakeline.pipeline.split.work import Work, memory_s
from wakeline.pipeline.system.resources import usable_cores

# Rough costs in seconds of one core, which only decide how many workers are worth starting.
_SAMPLE_S, _SECOND_S, _FILE_S = {"pcm": 2e-9, "soundfile": 1e-8, "av": 2e-8}, 2e-4, 3e-3
_WORTH_A_WORKER_S = 0.5
# The tasks are planned before a cluster's workers are counted. They suit one of this size, or any for a longer job.
_CLUSTER_WORKERS = 16


class Job:
    """Reads the files' headers, and the store if there is one.

    Give `graph` and `options` to a `Run`, and pass its output through `results`.

    Args:
        graph: A graph file, in place of the shipped graph. Its own recordings serve where there are no `paths`.
        cores: How many to use. By default, all.
        cluster: The address of a Dask scheduler, whose workers then do the work.
        recorded: Whether a recorder will be added to the graph.
        watched: Whether anything but a store may look at the pictures of passages that are under way.
        progress: Called with how many headers are read, and of how many.
    """

    def __init__(
        self,
        paths: Sequence[str | Path],
        analysis: Analysis,
        *,
        graph: Path | None = None,
        cores: int | None = None,
        cluster: str | None = None,
        recorded: bool = False,
        watched: bool = True,
        progress: Progress | None = None,
    ) -> None:
        if cores is not None and cores < 1:
            raise InputError("--cores: at least 1 is needed")
        if cluster:
            require("distributed", "cluster")
        # A path that leads nowhere gets a line of its own from the catalogue, and must not fail the graph.
        present = [path.absolute() for path in map(Path, paths) if path.is_dir() or path.is_file()]
        self._recordings = present or [Path.cwd()]
        self._own: Tables | None = None
        self._source, self._watched = "audio", watched or recorded
        if graph:
            self._own, self._source = read_graph(graph, self._recordings if paths else ())
        # Settings are checked before the headers are read, which can take a minute.
        plain = self._graph(analysis)
        self.out = plain.store()
        """The folder of the result store, if there is one."""
        played = dict(plain.nodes[self._source].settings)
        times = {key: played[key] for key in ("timezone", "time_format")}
        sensors = {**gather_sensors(played["sensors"], **times), **analysis.sensors} if graph else analysis.sensors
        self._unfinished: Unfinished | None = None
        with ExitStack() as stack:
            writer = stack.enter_context(Writer(self.out)) if self.out else None
            store = stack.enter_context(Store(self.out)) if self.out else None
            self.catalog = catalog = take_stock(paths or played["paths"], sensors, store, progress)
            if writer and store:
                settings = bearing_settings(plain, replace(analysis, sensors=sensors), own_graph=bool(graph))
                keep_settings(writer, store, settings, resumed=catalog.resumed)
            with_clock = [stream.sensor for stream in catalog.streams if stream.clock]
            self.graph = self._graph(self._with_own_entries(analysis), with_clock)
            self._plan, workers = self._make_plan(store if catalog.resumed else None, cores, cluster)
            if self.out:
                self._keep_plan(Unfinished(self.out), recorded)
        self.work = Work(
            source=self._source,
            tasks=self._plan.tasks,
            bulky=(Audio,),
            workers=max(1, min(workers, len(self._plan.tasks))),
            cluster=cluster,
            is_new=self._plan.left.is_new,
        )
        self.options: dict[str, Any] = {
            "work": self.work,
            "opening": [run_record(plain)] if self.out else [],
            "checkpoints": self._unfinished and self._unfinished.folder,
        }
        """For `Run`."""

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
    def finds_passages(self) -> bool:
        """Whether the graph looks for vessels at all."""
        return any(Passage in spec.cls.emits for spec in self.graph.nodes.values())

    def results(self, messages: Iterable[Message], stopped: Callable[[], bool]) -> Iterator[Message]:
        """The graph's output, less the passages that the store already had just so."""
        left, unfinished = self._plan.left, self._unfinished
        # The edge of an earlier run's sound forced these. One that the sound beyond does not bear out is withdrawn.
        stale = unfinished.stale() if unfinished else set(left.unsettled)
        for message in messages:
            if isinstance(message, Record) and message.fields["type"] == "passage" and message.fields["id"] in stale:
                stored = left.unsettled[message.fields["id"]]
                if message.fields["state"] == "ended":
                    stale.remove(stored["id"])
                    if unfinished:
                        unfinished.keep_stale(stale)
                if stored == message.fields | {"time": stored["time"]}:
                    continue
            yield message
        if self.out and not stopped():
            if stale or left.joins or left.held:
                left.close(stale, self.out)
            if unfinished:
                unfinished.remove()
                yield from self._left_out()

    def _graph(self, analysis: Analysis, names: Iterable[str] = ()) -> Graph:
        if self._own:
            return checked_graph(with_choices(self._own, analysis, names, self._source))
        source = {"paths": self._recordings, "sensors": dict(analysis.sensors)}
        nodes = acoustic_nodes(source, analysis, names)
        nodes["tracker"]["details"] = bool(analysis.out or analysis.updates or self._watched)
        return checked_graph(nodes)

    def _with_own_entries(self, analysis: Analysis) -> Analysis:
        """Names that the folders qualify, and files with no clock, get entries of their own among the sensors."""
        own = {
            name: sensor
            for name, sensor in self.catalog.sensors.items()
            if analysis.sensors and sensor.model_fields_set and find_sensor(analysis.sensors, name) is not sensor
        }
        return replace(analysis, sensors={**analysis.sensors, **own})

    def _make_plan(self, store: Store | None, cores: int | None, cluster: str | None) -> tuple[JobPlan, int]:
        """The plan, and how many workers it is worth."""
        planner = Planner(self.graph, store)
        planner.add(self.catalog.streams)
        worth = max(1, math.ceil(_cost_s(planner.portions) / _WORTH_A_WORKER_S))
        workers = _CLUSTER_WORKERS if cluster else min(cores or usable_cores(), worth)
        tasks = plan_tasks(planner.portions, self.catalog.notices, planner.left.held, workers)
        return JobPlan(tasks=tasks, left=planner.left), workers

    def _keep_plan(self, unfinished: Unfinished, recorded: bool) -> None:
        """A node that declares no memory goes on from checkpoints, and so by the plan of the job that made them."""
        if not recorded and all(memory_s(spec) is not None for spec in self.graph.nodes.values()):
            unfinished.remove()
            return
        self._unfinished = unfinished
        if earlier := unfinished.load():
            self._plan = earlier
        else:
            unfinished.begin(self._plan)

    def _left_out(self) -> Iterator[Notice]:
        planned = {(piece.id, piece.frames) for piece in self._plan.pieces()}
        pieces = (piece for stream in self.catalog.streams for piece in stream.pieces)
        if any(piece.done < piece.frames and (piece.id, piece.frames) not in planned for piece in pieces):
            text = "the job that was cut short is now done. Run the command again for the sound that has come since"
            yield Notice(time=0.0, sensor="", level="warning", place=str(self.out), text=text)


def _cost_s(portions: Iterable[Portion]) -> float:
    cost_s = 0.0
    for portion in portions:
        stream, header = portion.stream, portion.stream.pieces[0].header
        cost_s += (stream.stop - portion.first) * header.channels * _SAMPLE_S[header.decoder]
        cost_s += portion.sound_s * _SECOND_S + len(stream.pieces) * _FILE_S
    return cost_s
