import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from archives import NOON, RATE, VESSELS, contents, cut, noise, record, stamp, voyage, write

from wakeline import analyze, config
from wakeline.formats.sensors import Sensor
from wakeline.formats.times import iso_utc
from wakeline.jobs.acoustic import Analysis, acoustic_nodes, checked_graph
from wakeline.jobs.archive import job as jobs
from wakeline.jobs.archive import tasks
from wakeline.jobs.archive.job import Job
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.nodes.store import Store, Writer
from wakeline.pipeline.conformance import assert_same
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import kinds
from wakeline.pipeline.messages import Notice, Record
from wakeline.pipeline.node import Node
from wakeline.pipeline.run import Run
from wakeline.replay.simulate.scene import Scene

EDGES_S = list(range(0, 1801, 300))


def run(paths, out=None, *, analysis=None, cores=1, **options):
    """The passages that a job prints."""
    job = Job(paths, Analysis(out=out, **(analysis or {})), cores=cores, **options)
    with Run(job.graph, **job.options) as running:
        found = (it.fields for it in job.results(running, lambda: False) if isinstance(it, Record))
        return [fields for fields in found if fields["type"] == "passage"]


def in_one_pass(paths, out):
    """The store of the plain graph."""
    list(Run(checked_graph(acoustic_nodes({"paths": paths}, Analysis(out=out))), direct=True))
    return contents(out)


def read_s(job):
    """The spans that a job reads, in seconds after noon."""
    stretches = [it for task in job.work.tasks for it in task.stretches]
    starts = [it.stream.time_at(it.stream.pieces[0], it.first - it.stream.first) - NOON for it in stretches]
    return [(start, start + (it.stop - it.first) / RATE) for start, it in zip(starts, stretches, strict=True)]


def placeless(passages):
    return [
        {key: value for key, value in it.items() if key not in ("file", "offset_s", "clip", "waterfall")}
        for it in passages
    ]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    cut(folder, voyage(), EDGES_S)
    return folder


@pytest.fixture(scope="module")
def serial(archive, tmp_path_factory):
    return in_one_pass([archive], tmp_path_factory.mktemp("serial"))


def test_the_vessels_are_found_at_their_times_and_in_their_files(serial):
    assert len(serial["passages"]) == len(VESSELS)
    for passage, (start_s, length_s, _) in zip(serial["passages"], VESSELS, strict=True):
        at_s = passage["time"] - NOON
        assert at_s == pytest.approx(start_s, abs=40) and passage["duration_s"] == pytest.approx(length_s, abs=60)
        assert (passage["start"], passage["offset_s"]) == (iso_utc(passage["time"]), at_s % 300)
        assert passage["excess_db"] > 1
    assert [level["time"] - NOON for level in serial["levels"]] == list(range(0, 1800, 60))


@pytest.fixture
def in_workers(monkeypatch):
    monkeypatch.setattr(jobs, "_WORTH_A_WORKER_S", 1e-6)


@pytest.mark.parametrize(("cores", "long_s", "count"), [(3, 1e9, 2), (2, 1, 2), (3, 1, 3), (8, 1, 8)])
def test_a_job_split_among_processes_equals_a_serial_run(
    archive, serial, tmp_path, monkeypatch, in_workers, cores, long_s, count
):
    monkeypatch.setattr(tasks, "LONG_S", long_s)
    assert len(Job([archive], Analysis(), cores=cores).work.tasks) == count
    run([archive], tmp_path, cores=cores)
    assert_same(contents(tmp_path), serial)


@pytest.mark.parametrize("sea", ["never quiet", "damaged early", "silent late", "in duty cycles", "overlapping"])
def test_a_split_job_equals_a_serial_run_also_where_nodes_do_not_rest(tmp_path, monkeypatch, in_workers, sea):
    folder, samples = tmp_path / "in", voyage()[: 960 * RATE] / np.float32(32768)
    if sea == "never quiet":
        samples = np.concatenate([samples[140 * RATE : 260 * RATE]] * 8)
    elif sea == "damaged early":
        samples[10 * RATE : 12 * RATE] = np.nan
    elif sea == "silent late":
        samples[400 * RATE :] = 0
    starts_s = {"in duty cycles": range(0, 1000, 250), "overlapping": [0, 30, 400, 640]}.get(sea, range(0, 960, 240))
    for start_s, part in zip(starts_s, np.split(samples, 4), strict=True):
        write(folder / f"buoy_{stamp(NOON + start_s)}.wav", part, subtype="FLOAT")
    monkeypatch.setattr(tasks, "LONG_S", 1)
    assert run([folder], tmp_path / "split", cores=4)
    assert_same(contents(tmp_path / "split"), in_one_pass([folder], tmp_path / "serial"))


@pytest.mark.parametrize("duty_s", [1200, 900])
def test_transits_at_a_low_rate_are_the_same_when_split_and_when_taken_up_again(
    tmp_path, monkeypatch, in_workers, duty_s
):
    rng, rate_hz = np.random.default_rng(0), 1000
    time_s = np.arange(7200 * rate_hz) / rate_hz
    nearness = sum(1 / np.hypot(1, (time_s - closest_s) / 50) for closest_s in (700, 2350, 3700, 5500))
    ship = 8 * rng.standard_normal(len(time_s)) + sum(4 * np.sin(2 * np.pi * hz * time_s) for hz in (37, 83, 141, 217))
    samples = (100 * (rng.standard_normal(len(time_s)) + nearness**2 * ship)).astype(np.int16)
    for at_s in range(0, 7200, 1200):
        record(tmp_path / "in", samples[at_s * rate_hz :][: duty_s * rate_hz], at_s, rate=rate_hz)
        if at_s in (1200, 3600, 6000):
            run([tmp_path / "in"], tmp_path / "parts")
    monkeypatch.setattr(tasks, "LONG_S", 1)
    assert len(run([tmp_path / "in"], tmp_path / "split", cores=3)) >= 2
    serial = in_one_pass([tmp_path / "in"], tmp_path / "serial")
    assert_same(contents(tmp_path / "split"), serial)
    assert_same(contents(tmp_path / "parts"), serial)


@pytest.mark.parametrize("edges_s", [range(401), [*range(0, 361, 60), 400], [0, 7.3, 8.9, 150.55, 151.9, 290.01, 400]])
def test_a_recording_cut_into_files_gives_the_passages_of_the_whole(serial, tmp_path, edges_s):
    cut(tmp_path, voyage(), edges_s)
    wanted = {key: value for key, value in serial["passages"][0].items() if key not in ("time", "review")}
    assert_same(placeless(run([tmp_path])), placeless([wanted]), rtol=1e-6)


@pytest.mark.parametrize("batches_s", [[1200, 1800], [120, 1130, 1500, 1800]])
def test_later_runs_add_only_what_is_new(tmp_path, batches_s):
    folder, done_s, printed = tmp_path / "in", 0, []
    for until_s in batches_s:
        cut(folder, voyage(), [done_s, until_s])
        printed.append(run([folder], tmp_path / "parts"))
        done_s = until_s
    run([folder], tmp_path / "whole")
    assert_same(contents(tmp_path / "parts"), contents(tmp_path / "whole"))
    assert all(passage["start"] > iso_utc(NOON + 1000) for passage in printed[-1])
    assert run([folder], tmp_path / "parts") == []


def test_a_job_that_is_abandoned_twice_goes_on_to_the_same_store(archive, serial, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "SHORT_S", 120)
    for after_s in (1100, 1300):
        job = Job([archive], Analysis(out=tmp_path, updates=True), cores=1)
        with Run(job.graph, **job.options) as running:
            next(it for it in running if isinstance(it, Record) and it.time + it.fields["duration_s"] > NOON + after_s)
        assert 0 < Job([archive], Analysis(out=tmp_path)).files_done < 6
    run([archive], tmp_path)
    assert_same(contents(tmp_path), serial)


def test_a_second_run_reads_only_the_end_of_what_is_done(tmp_path):
    record(tmp_path / "in", noise(5400), 0)
    run([tmp_path / "in"], tmp_path / "out")
    record(tmp_path / "in", noise(60), 5400)
    record(tmp_path / "in", noise(60), 20000)
    job = Job([tmp_path / "in"], Analysis(out=tmp_path / "out"))
    assert (job.files_done, job.sound_s) == (1, 120)
    spans = read_s(job)
    assert 0 < spans[0][0] < 5400 - 1200 and spans[-2:] == [(5400, 5460), (20000, 20060)]


def test_a_file_that_is_still_being_written_is_taken_up_where_it_ended(tmp_path):
    for until_s in (200, 400):
        path = record(tmp_path / "in", voyage()[: until_s * RATE], 0)
        run([path], tmp_path / "parts")
    run([path], tmp_path / "whole")
    assert_same(contents(tmp_path / "parts"), contents(tmp_path / "whole"))


def test_compressed_files_join_and_are_not_decoded_again_once_done(tmp_path, monkeypatch):
    for at_s in (0, 10, 20):
        Scene(duration_s=10, rate_hz=16000, seed=at_s).write(tmp_path / f"buoy_{stamp(NOON + at_s)}.ts")
        run([tmp_path], tmp_path / "parts")
    run([tmp_path], tmp_path / "whole")
    whole = contents(tmp_path / "whole")
    assert not whole["gap"] and not whole["notice"] and whole["effort"][0]["duration_s"] == pytest.approx(30, abs=0.5)
    assert_same(contents(tmp_path / "parts"), whole)
    monkeypatch.delattr("wakeline.nodes.ingest.streams.count_frames")
    assert Job([tmp_path], Analysis(out=tmp_path / "whole")).files_done == 3


def test_earlier_files_and_a_moved_folder_double_nothing(tmp_path):
    cut(tmp_path / "disk", voyage(), [33, 400])
    write(tmp_path / "disk/clip.wav", voyage()[150 * RATE : 200 * RATE])
    assert len(run([tmp_path / "disk"], tmp_path / "out")) == 2
    cut(tmp_path / "disk", voyage(), [0, 33])
    shutil.move(tmp_path / "disk", tmp_path / "elsewhere")
    run([tmp_path / "elsewhere"], tmp_path / "out")
    stored = contents(tmp_path / "out")
    assert (len(stored["passages"]), sum(it["duration_s"] for it in stored["effort"])) == (2, 450)


@pytest.mark.parametrize("late_s", [(0, 200), (200, 300)])
def test_files_that_come_before_finished_ones_join_them_and_little_is_read_again(tmp_path, serial, late_s):
    paths = cut(tmp_path / "in", np.concatenate([voyage(), noise(3600)[:, 0]]), [0, 200, 300, 5400])
    late = paths[late_s[0] > 0]
    run([path for path in paths if path != late], tmp_path / "out")
    before = contents(tmp_path / "out")
    job = Job(paths, Analysis(out=tmp_path / "out"))
    assert read_s(job)[-1][1] < 5000
    with Run(job.graph, **job.options) as running:
        list(job.results(running, lambda: True))  # as if stopped, at the last moment
    run(paths, tmp_path / "out")
    after = contents(tmp_path / "out")
    assert_same(placeless(after["passages"][:1]), placeless(serial["passages"][:1]), rtol=1e-6)
    assert_same(after["passages"][1:], before["passages"][-2:])
    assert_same(after["levels"][:30], serial["levels"], rtol=1e-3)
    assert_same(after["levels"][30:], before["levels"][-60:], rtol=1e-3)
    assert (after["gap"], len(after["effort"])) == ([], 1)
    assert Job(paths, Analysis(out=tmp_path / "out")).files_done == 3


@pytest.mark.parametrize("starts_s", [(200, 0, 100), (0, 20, 40)])
def test_gaps_and_minutes_between_the_files_of_two_runs_are_as_in_one_run(tmp_path, starts_s):
    for at_s in starts_s:
        record(tmp_path / "in", noise(10, seed=at_s), at_s)
        run([tmp_path / "in"], tmp_path / "parts")
    run([tmp_path / "in"], tmp_path / "whole")
    assert_same(contents(tmp_path / "parts"), contents(tmp_path / "whole"))


def test_new_sound_on_both_sides_of_finished_sound_keeps_all_its_passages(tmp_path):
    record(tmp_path / "in", noise(100), 260)
    run([tmp_path / "in"], tmp_path / "parts")
    record(tmp_path / "in", voyage()[: 250 * RATE], 0)
    record(tmp_path / "in", noise(20, seed=1), 360)
    run([tmp_path / "in"], tmp_path / "parts")
    assert run([tmp_path / "in"], tmp_path / "whole")
    assert_same(contents(tmp_path / "parts"), contents(tmp_path / "whole"))


def test_a_new_recorder_never_takes_the_name_of_a_stored_one(tmp_path):
    for seed, site in enumerate("ab"):
        record(tmp_path / site, noise(10, seed=seed), 0)
        write(tmp_path / site / "clip.wav", noise(10, seed=seed + 2))
        run([tmp_path / site], tmp_path / "out")
    with Store(tmp_path / "out") as store:
        assert {it["sensor"] for it in store.channels()} == {"buoy", "b/buoy", "clip", "b/clip.wav"}


def test_a_file_that_was_replaced_is_not_mixed_in(tmp_path):
    for seed in (0, 1):
        path = write(tmp_path / "clip.wav", noise(5, seed=seed))
        notices = Job([path], Analysis(out=tmp_path / "out")).catalog.notices
        run([path], tmp_path / "out")
    assert "changed since it was analysed" in notices[0].text


@pytest.mark.parametrize(
    "change", [{"false_per_day": 1}, {"prior": "merchant"}, {"timezone": "UTC+2"}, {"full_scale_db": 170}]
)
def test_other_settings_are_refused(tmp_path, change):
    path = record(tmp_path, noise(5), 0)
    run([path], tmp_path / "out")
    with pytest.raises(InputError, match=f"{next(iter(change))} was"):
        analyze(path, out=tmp_path / "out", **change)


def test_a_store_in_use_is_refused(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline.pipeline.disk.LOCK_WAIT_S", 0)
    with Writer(tmp_path), pytest.raises(InputError, match="another run"):
        Job([archive], Analysis(out=tmp_path))


@pytest.mark.parametrize("brief", [True, False])
def test_an_array_gives_what_its_file_gives(tmp_path, monkeypatch, brief):
    if not brief:
        monkeypatch.setattr("wakeline.jobs.archive.api.BRIEF_ARRAY_S", 0)
    samples = voyage()[150 * RATE : 210 * RATE]
    (from_file,) = analyze(write(tmp_path / "array.wav", samples))
    (from_array,) = analyze(samples / 32768, RATE)
    assert_same(placeless([from_array]), placeless([from_file]), rtol=1e-3)


@pytest.mark.parametrize("start", ["2024-05-01 14:00", datetime(2024, 5, 1, 12, tzinfo=UTC), NOON])
def test_an_array_with_a_start_has_a_clock_and_can_give_its_spectrum_and_waterfall(start):
    (passage,) = analyze(voyage()[150 * RATE : 210 * RATE], RATE, start=start, timezone="UTC+2", arrays=True)
    assert passage["start"] == iso_utc(NOON + passage["offset_s"])
    lines = {"spectrum": passage["spectrum"], "waterfall": passage["waterfall"].mean(axis=0)}
    for name, line in lines.items():
        order = passage[f"{name}_hz"][line.argmax()] / VESSELS[0][2]
        assert order > 0.9 and order == pytest.approx(round(order), abs=0.1)


TWO_THREADS = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from wakeline import analyze
from wakeline.jobs.archive import job

job._WORTH_A_WORKER_S = 0.1
with ThreadPoolExecutor() as pool:
    short = pool.submit(analyze, sys.argv[1])
    while "numba" not in sys.modules and not short.done():
        time.sleep(0.001)
    print(len(analyze(sys.argv[2], cores=2)), len(short.result()))
"""


def test_workers_can_start_while_another_thread_loads_the_kernels(tmp_path):
    paths = [write(tmp_path / f"{end}.wav", voyage()[150 * RATE : end * RATE]) for end in (190, 1080)]
    assert subprocess.check_output([sys.executable, "-c", TWO_THREADS, *paths], timeout=120).split() == [b"1", b"1"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([noise(5)], "rate_hz is needed"),
        ([noise(5), 100], "too low"),
        ([noise(5).T, RATE], "Transpose"),
        ([noise(5).astype(np.int64), RATE], "int64 has no full scale"),
        ([noise(1), RATE], "too short"),
        ([np.zeros(5 * RATE), RATE], "silent"),
        ([Path("absent.wav")], "absent.wav: No such file"),
    ],
)
def test_python_callers_get_the_cause_where_nothing_can_be_analysed(arguments, cause):
    with pytest.raises(InputError, match=cause):
        analyze(*arguments)


def test_ais_findings_and_contacts_are_the_same_when_a_job_goes_on_across_duty_cycles(tmp_path):
    rows = ["timestamp,mmsi,lat,lon,sog,cog"]
    # The first and the last pass while a vessel is heard. The second passes in silence, and is in reach for hours.
    for mmsi, abeam_s, knots in [(211000001, 200, 20), (211000002, 11000, 2), (211000003, 25400, 20)]:
        for since_s in range(-12000, 12000, 60):
            longitude = 10 + since_s * knots * 1852 / 3600 / 65576
            rows.append(f"{NOON + abeam_s + since_s:.0f},{mmsi},54.005,{longitude:.5f},{knots},90")
    (tmp_path / "ais.csv").write_text("\n".join(rows))
    analysis = {"ais_logs": [tmp_path / "ais.csv"], "sensors": {"*": Sensor(position=(54, 10), reach_m=4000)}}
    for at_s in range(0, 27000, 1800):
        record(tmp_path / "in", voyage()[: (400 if at_s in (0, 25200) else 20) * RATE], at_s)
        if at_s in (10800, 19800, 25200):
            run([tmp_path / "in"], tmp_path / "parts", analysis=analysis)
    run([tmp_path / "in"], tmp_path / "whole", analysis=analysis)
    whole = contents(tmp_path / "whole")
    assert [passage["ais"]["mmsi"] for passage in whole["passages"]] == [211000001, 211000003]
    assert {it["mmsi"] for it in whole["unheard"]} == {211000002} and whole["contact"]
    assert_same(contents(tmp_path / "parts"), whole)


class Count(Node):
    accepts, emits, state = (Audio,), (Record,), 0

    def step(self, audio):
        self.state += len(audio.samples)
        return []

    def finish(self):
        yield Record(time=0.0, sensor="", fields={"type": "count", "samples": self.state})


def test_a_node_with_no_declared_memory_counts_each_sample_once_over_stops_and_later_runs(
    serial, tmp_path, monkeypatch
):
    monkeypatch.setattr(tasks, "SHORT_S", 240)
    monkeypatch.setitem(kinds(), "count", SimpleNamespace(load=lambda: Count))
    shipped = Path(config.__file__).with_name("acoustic.toml").read_text("utf-8")
    (tmp_path / "mine.toml").write_text(f'{shipped}[nodes.count]\ninputs = ["audio"]\n')

    def go(stop_at=None):
        job = Job([tmp_path / "in"], Analysis(out=tmp_path / "out"), graph=tmp_path / "mine.toml", cores=1)
        with Run(job.graph, checkpoint_s=0, **job.options) as running:
            for message in job.results(running, lambda: running.stopped):
                if isinstance(message, Notice):
                    yield message.text
                elif message.fields["type"] == stop_at:
                    running.stop()

    cut(tmp_path / "in", voyage(), EDGES_S[:5])
    assert list(go(stop_at="passage")) == []
    cut(tmp_path / "in", voyage(), EDGES_S[4:])
    carried_on, left_out = go()
    assert "carrying on" in carried_on and "again for the sound that has come since" in left_out
    assert list(go()) == []
    with Store(tmp_path / "out") as store:
        assert sorted(record["samples"] for record in store.records("count")) == [600 * RATE, 1200 * RATE]
    assert_same(placeless(contents(tmp_path / "out")["passages"]), placeless(serial["passages"]))


def test_a_stage_that_the_last_run_lacked_leaves_that_run_s_passages_alone(tmp_path):
    paths = cut(tmp_path / "in", voyage(), [0, 900, 1000])
    job = Job(paths[:1], Analysis(out=tmp_path / "out"), cores=1)
    del job.options["opening"][0].fields["graph"]["nodes"]["transits"]
    list(job.results(Run(job.graph, **job.options), lambda: False))
    (stored,) = contents(tmp_path / "out")["passages"]
    keys = ("time", "sensor", "id", "state", "channel", "file", "offset_s", "duration_s", "line_hz")
    whole = Passage(clock=True, **{key: stored[key] for key in keys})
    assert not Job(paths, Analysis(out=tmp_path / "out")).work.is_new(whole)
