import csv
import io
import json
import signal

import numpy as np
import pytest
import soundfile
from results import effort, fill, level, passage, record
from scenery import fuse, voyage

from wakeline.jobs.exports import export
from wakeline.nodes.store import Filter, Store

RATE_HZ = 8000
NASTY = '=HYPERLINK("x");=1+1\t@A1\nü'
SOUND = np.random.default_rng(0).integers(-9000, 9000, (30 * RATE_HZ, 2), dtype=np.int16)


@pytest.fixture
def results(tmp_path):
    """Three files of 10 s, the last after a pause, and a passage that runs from the first into the second."""
    files = []
    for number, (name, start_s) in enumerate([("=a.wav", 0), ("b.wav", 10), ("more/b.wav", 7200)]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, SOUND[number * 10 * RATE_HZ :][: 10 * RATE_HZ], RATE_HZ)
        path = (tmp_path / name).as_posix()
        files.append(record("file", start_s, id=path, path=path, file=name, duration_s=10, rate_hz=RATE_HZ))
    ais = {"status": "matched", "mmsi": 257000001, "name": NASTY}
    return fill(
        tmp_path / "store",
        *files,
        passage("p1", 6, 9, file="=a.wav", channel=1, shaft_hz=2.0, blades=4, findings={"ais": ais, "level_db": -31.5}),
        passage("p2", 7202, 5, file="more/b.wav", offset_s=2, channel=1),
        effort(0, 20, channel=1),
        effort(7200, 10, channel=1),
        level(0, -40.0),
        record("unheard", id="u", mmsi=9, name="+SUM(A1)"),
        *(record(**contact) for contact in fuse(voyage("radar", "7", 0, 60, p=0.9))),
    )


def written(results, *formats, **options):
    with Store(results) as store:
        return [path for _, path in export(store, results.parent / "out", formats, **options)]


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_names_stay_text_and_numbers_stay_numbers(results):
    table, vessels, minutes, contacts = map(rows, written(results, "csv", "unheard", "levels", "contacts"))
    assert (table[0]["ais_name"], table[0]["file"], vessels[0]["name"]) == (f"'{NASTY}", "'=a.wav", "'+SUM(A1)")
    assert (table[0]["level_db"], minutes[0]["broadband_db"], table[1]["blades"]) == ("-31.5", "-40.0", "")
    assert (contacts[0]["evidence_track"], contacts[0]["evidence_label"]) == ("7", "ferry")


def test_an_hour_without_effort_is_not_an_hour_without_vessels(results):
    hours, stretches = map(rows, written(results, "presence", "effort"))
    assert [(one["hour"][11:16], one["effort_s"], one["present_share"], one["passages"]) for one in hours] == [
        ("12:00", "20.0", "0.45", "1"),
        ("13:00", "0.0", "", ""),
        ("14:00", "10.0", "0.5", "1"),
    ]
    assert [one["end"][11:19] for one in stretches] == ["12:00:20", "14:00:10"]


def test_crowsetta_reads_the_raven_table_and_its_times_point_at_the_passages(results):
    crowsetta = pytest.importorskip("crowsetta")

    table, listed = written(results, "raven")
    raven = crowsetta.formats.bbox.Raven.from_file(table)
    assert [(box.onset, box.offset, box.high_freq) for box in raven.to_bbox()] == [(6, 15, 4000), (22, 27, 4000)]
    assert raven.to_bbox()[0].label.endswith("120 rpm, 4 blades")
    files = listed.read_text().splitlines()
    assert raven.df["Begin Path"].tolist() == [files[0], files[2]]
    assert (raven.df["File Offset (s)"].tolist(), raven.df["Channel"].tolist()) == ([6, 2], [2, 2])


def test_crowsetta_reads_a_label_track_for_each_file_that_a_passage_runs_through(results):
    crowsetta = pytest.importorskip("crowsetta")

    tracks = {path.name: crowsetta.formats.seq.AudSeq.from_file(path) for path in written(results, "audacity")}
    spans = {name: [*track.start_times, *track.end_times] for name, track in tracks.items()}
    assert spans == {"_a.txt": [6, 10], "b.txt": [0, 5], "b-2.txt": [2, 7]}


def test_labels_follow_reviews(results):
    with Store(results) as store:
        store.review("p1", "rejected")
        store.review("p2", "corrected", shaft_hz=3.0, blades=5, vessel="Ada")
    (track,) = written(results, "audacity")
    assert track.read_text() == "2.000000\t7.000000\tchannel 1: vessel Ada, 180 rpm, 5 blades\n"


def test_a_clip_is_the_passages_own_channel_sample_for_sample_across_files(results):
    first, second, table = written(results, "clips", clip_s=7)
    assert np.array_equal(soundfile.read(first, dtype="int16")[0], SOUND[7 * RATE_HZ : 14 * RATE_HZ, 1])
    assert np.array_equal(soundfile.read(second, dtype="int16")[0], SOUND[22 * RATE_HZ : 27 * RATE_HZ, 1])
    assert [(one["id"], float(one["offset_s"])) for one in rows(table)] == [("p1", 7), ("p2", 2)]


def test_a_live_passage_gives_the_clip_that_was_kept_and_never_a_file_outside_the_store(tmp_path):
    kept = passage("kept", 50, 10, offset_s=3, findings={"clip": "kept.wav"})
    store = fill(tmp_path / "store", effort(0, 100), kept, passage("stray", 70, 10, findings={"clip": "../other.wav"}))
    (store / "kept.wav").write_bytes(b"sound")
    (tmp_path / "other.wav").write_bytes(b"private")
    missed = []
    clip, _ = written(store, "clips", missed=missed.append)
    assert clip.read_bytes() == b"sound"
    assert missed == ["passage stray has no clip: its sound was live, and the store has no clip of it"]
    (track,) = written(store, "audacity", where=Filter(id="kept"))
    assert track.read_text().startswith("50.000000\t60.000000\t")


def test_the_command_prints_one_table_or_fills_a_folder(wakeline, results, tmp_path):
    printed = wakeline("export", results, "--since", "2025-06-16 13:00").stdout
    assert [one["id"] for one in csv.DictReader(io.StringIO(printed))] == ["p2"]
    listed = wakeline("export", results, "--out", tmp_path / "all", "--json").stdout
    assert {json.loads(line)["format"] for line in listed.splitlines()} >= {"csv", "presence", "raven", "audacity"}
    assert "Add --out" in wakeline("export", results, "--format", "raven", status=1).stderr
    assert "Did you mean pier" in wakeline("export", results, "--sensor", "peer", status=1).stderr
    assert "must come after" in wakeline("export", results, "--since=2025-02-01", "--until=2025-01-01", status=1).stderr
    (tmp_path / "b.wav").unlink()
    done = wakeline("export", results, "--out", tmp_path / "some", "--format", "clips", status=1)
    assert "passage p1 has no clip" in done.stderr
    assert len(list((tmp_path / "some" / "clips").glob("*.wav"))) == 1


def test_a_passage_with_no_propeller_is_in_every_export(results):
    heard = passage("p3", 7201, 3, file="more/b.wav", offset_s=1, line_hz=None, cues=("tonals",), closest_s=2.0)
    paths = {path.name: path for path in written(fill(results, heard), "csv", "audacity", "clips")}
    row = next(row for row in rows(paths["passages.csv"]) if row["id"] == "p3")
    assert (row["line_hz"], row["cues"], row["closest"]) == ("", "tonals", "2025-06-16T14:00:03.000Z")
    assert "vessel, no propeller heard" in paths["b-2.txt"].read_text()
    assert "p3" in [row["id"] for row in rows(paths["clips.csv"])]


@pytest.mark.parametrize("words", [["report", "--out", "out/a.html"], ["export", "--out", "out"]])
@pytest.mark.linux("limits the size of files")
def test_a_full_disk_leaves_the_earlier_file_whole(wakeline, results, words):
    import resource

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        # Room for SQLite's shared memory, and not for the file.
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    fill(results, passage("long", 3, findings={"ais": {"status": "matched", "name": "x" * 50_000}}, score=9.0))
    out = results.parent / "out"
    out.mkdir()
    for name in ("a.html", "passages.csv"):
        (out / name).write_text("earlier")
    done = wakeline(words[0], results, *words[1:], status=1, cwd=results.parent, preexec_fn=small_disk)
    assert "The earlier file is unchanged" in done.stderr
    assert {path.name: path.read_text() for path in out.iterdir()} == {"a.html": "earlier", "passages.csv": "earlier"}
