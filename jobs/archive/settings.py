"""The settings that a store's results were made with, which a later job must keep to."""

from pathlib import Path

from wakeline.formats.sensors import ANY
from wakeline.jobs.acoustic import Analysis
from wakeline.nodes.store import Fields, Store, Writer, differences
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, NodeSpec
from wakeline.pipeline.identity import model_hashes, plain_settings
from wakeline.pipeline.messages import Record


def bearing_settings(graph: Graph, analysis: Analysis, *, own_graph: bool) -> Fields:
    """All that bears on every sensor's results. A model counts by its content.

    The shipped graph counts by its options alone, so that the stages of a new release apply to new sound.
    """
    everyone = analysis.sensors.get(ANY)
    hashes = {key: digest[:16] for key, digest in model_hashes(graph).items()}
    times = {"timezone": everyone and everyone.timezone, "time_format": everyone and everyone.time_format}
    if own_graph:
        # The entries of a sensors file are compared recorder by recorder, so that new ones may be added.
        free = ["sensors"] if analysis.sensors else []
        nodes = {name: _chosen(spec, free) for name, spec in graph.nodes.items() if spec.inputs}
        return times | {"graph": nodes, "models": hashes}
    return times | {
        "false_per_day": plain_settings(graph.nodes["tracker"])["false_per_day"],
        "prior": plain_settings(graph.nodes["blades"])["prior"],
        "model": hashes.get("blades.model"),
        "clutter_model": hashes.get("tracker.model"),
        "ais": bool(analysis.ais_logs),
        "soundscape": analysis.soundscape or None,
    }


def keep_settings(writer: Writer, store: Store, settings: Fields, *, resumed: bool) -> None:
    """Refuse other settings than those of the store's results. Note them in a store that has none."""
    stored = store.record("settings", "analyze")
    has_results = resumed or store.channels() or store.count()
    if has_results and stored:
        _refuse_changes(stored["settings"], settings, store.folder)
    elif has_results and not resumed:
        raise InputError("its results come from another command. Give --out a new folder", place=store.folder)
    if not stored or differences(stored["settings"], settings):
        writer.add(Record(time=0.0, sensor="", fields={"type": "settings", "id": "analyze", "settings": settings}))
        writer.commit()


def _refuse_changes(old: Fields, new: Fields, out: Path) -> None:
    if ("graph" in old) != ("graph" in new):
        raise InputError("its results come from another graph. Give --out a new folder", place=out)
    changes = differences(old, new)
    if new.get("soundscape"):  # a stage that is added applies to new sound
        changes.pop("soundscape", None)
    if changes:
        listed = "; ".join(f"{key} was {was}, and is now {now}" for key, (was, now) in changes.items())
        raise InputError(
            f"its results were analysed with other settings ({listed}). Give --out a new folder", place=out
        )


def _chosen(spec: NodeSpec, free: list[str]) -> Fields:
    """A node's kind, its inputs, and the settings that the user gave. Files and folders may move, and are left out."""
    chosen = {"kind": spec.kind, "inputs": list(spec.inputs)}
    for key, value in plain_settings(spec).items():
        given = getattr(spec.settings, key)
        is_path = any(isinstance(each, Path) for each in (given if isinstance(given, list) else [given]))
        if key in spec.settings.model_fields_set and key not in (*spec.cls.incidental, *free) and not is_path:
            chosen[key] = value
    return chosen
