import re
from collections import Counter
from datetime import datetime
from html.parser import HTMLParser

import numpy as np
import pytest
import results

from wakeline.console.report import charts, figures, render
from wakeline.formats.times import time_zone
from wakeline.nodes.messages.acoustic import Effort
from wakeline.nodes.store import Filter, Store, Writer
from wakeline.pipeline.messages import Notice, Record
from wakeline.replay.season import DAY_S, START

MARKUP = "<script>alert(1)</script><img src=x>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = Counter(), [], ""
        self.figures = dict(re.findall(r'<b id="([\w-]+)">(.*?)</b>', html))
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def report(folder, **options):
    with Store(folder) as store:
        return Page(render(store, **options))


def test_the_command_writes_one_file_that_needs_no_other(wakeline, season):
    wakeline("report", season, "--title", "North Mole")
    page = Page((season / "report.html").read_text())
    assert (page.figures["passages"], page.figures["effort"]) == ("70", "456 h")
    assert page.figures["without-ais"] == f"{10 / 60:.0%}"
    assert "North Mole" in page.text and page.tags["img"] == 6 and not page.tags["script"]
    assert all(address.startswith("data:") for address in page.addresses)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--sensor", "farway"], "Did you mean fairway"),
        (["--since", "2026-06-05", "--until", "2026-06-02"], "must come after"),
        (["--out", "results.sqlite"], "is no HTML file"),
        (["--out", "june.pdf"], "end its name with .html"),
    ],
)
def test_a_mistaken_option_gets_its_cause(wakeline, season, words, cause):
    assert cause in wakeline("report", season, *words, status=1, cwd=season).stderr


def test_rejected_passages_count_nowhere(season):
    with Store(season) as store:
        for passage in list(store.passages(Filter(ais="none"))):
            store.review(passage["id"], "rejected")
    page = report(season)
    assert (page.figures["passages"], page.figures["without-ais"]) == ("60", "0%")
    assert "rejected another 10" in page.text and "No AIS nearby" not in page.text


def test_a_period_cuts_the_effort_too(season):
    page = report(season, where=Filter(since=START + 3.5 * DAY_S, until=START + 5 * DAY_S))
    assert page.figures["effort"] == "48.0 h"


def test_a_report_of_rejected_passages_does_not_call_them_vessels(season):
    with Store(season) as store:
        store.review(f"{69:016x}", "rejected")
    page = report(season, where=Filter(review="rejected"))
    assert page.figures["passages"] == "1" and page.figures["present"] != "0%"
    assert not re.search(r"[Vv]essel passage|with a vessel|vessels passed|Unnamed vessel", page.text)


def test_the_period_asked_for_is_stated_and_its_unheard_ends_are_hatched(season):
    where = Filter(since=START - 5 * DAY_S, until=START + 15 * DAY_S)
    with Store(season) as store:
        html = render(store, where)
    assert "27 May 2026, 00:00 to 16 Jun 2026, 00:00" in html
    hatched = re.findall(r'<rect x="([\d.]+)%" width="([\d.]+)%" height="100%" fill="url\(#hatch\)"', html)
    assert hatched[:2] == [("0.0", "25.0"), ("75.0", "25.0")]


@pytest.mark.parametrize("period", [{"since": 0, "until": 253_402_300_000}, {"until": 5}, {"since": 2e9}])
def test_any_period_gives_a_report_of_bounded_size(season, period):
    page = report(season, where=Filter(**period), zone=time_zone("Pacific/Auckland"))
    assert page.tags["rect"] < 3 * figures.MOST_BARS


def test_the_headline_and_the_table_count_the_same_passages(tmp_path):
    heard = (
        results.passage("across", -30),
        results.passage("a", 100),
        results.passage("b", 170, findings={"continues": "a"}),
    )
    with Store(results.fill(tmp_path, *heard, results.effort(-100, 400))) as store:
        where = Filter(since=results.NOON)
        _, channels = figures.traffic(store, where, time_zone("Europe/Oslo"))
        assert Page(render(store, where)).figures["passages"] == "1"
    assert channels == {("pier", 0): {"effort_s": 300, "passages": 1, "present_s": 150}}


def test_a_date_leaves_out_undated_recordings_and_the_report_and_export_say_so(wakeline, season, add_passage):
    add_passage(
        season,
        "a",
        Effort(time=0, sensor="tape", channel=0, clock=False, duration_s=99),
        time=5,
        sensor="tape",
        clock=False,
    )
    page = report(season, where=Filter(until=START + 99 * DAY_S))
    assert page.figures["passages"] == "70" and "tape" not in page.text and "1 recording, with 1 passage." in page.text
    done = wakeline("export", season, "--until", "2027-01-01")
    assert len(done.stdout.splitlines()) == 1 + 70 and "no date: 1 recording, with 1 passage" in done.stderr


def test_the_runs_warnings_are_counted_and_give_no_path_away(tmp_path):
    def notice(start_s, level, text, **fields):
        return Notice(time=results.NOON + start_s, sensor="pier", level=level, place="pier", text=text, **fields)

    losses = (notice(n, "warning", f"{n}% of the sound is lost", trouble="loss") for n in (2, 3))
    others = notice(5, "info", "listening"), notice(6, "error", "/home/private one/a.wav: it cannot be read")
    text = report(results.fill(tmp_path, *losses, *others)).text
    assert "3% of the sound is lost (2 times)" in text and "…/a.wav: it cannot be read" in text
    assert "pierlistening" not in text and "private" not in text


def test_levels_too_sparse_for_a_line_are_dots():
    x, joined = np.array([0, 10, 20, 50, 90, 90.2]), np.array([False, True, True, False, False, True])
    (dots,) = charts.line_chart(x, np.full((1, 6), 100.0), [], joined).dots
    assert re.findall(r"M([\d.]+)", dots) == ["50.00", "90.00", "90.20"]


@pytest.mark.parametrize("name", ["UTC", "America/Vancouver", "Asia/Kathmandu"])
def test_days_and_hours_are_those_of_the_zone(season, name):
    zone = time_zone(name)
    with Store(season) as store:
        began = [datetime.fromtimestamp(passage["time"], zone) for passage in store.passages()]
        traffic, _ = figures.traffic(store, Filter(), zone)
    days = Counter((time.date() - traffic.first.date()).days for time in began)
    assert list(traffic.hours[figures.PASSAGES]) == [sum(time.hour == hour for time in began) for hour in range(24)]
    assert {day: count for day, count in enumerate(traffic.bars[figures.PASSAGES]) if count} == days


def test_recordings_with_no_clock_each_have_their_own_totals(tmp_path, add_passage):
    spans = {"a": [(0, 40), (20, 40), (90, 10)], "b": [], "c": [(0, 300)], "d": []}
    with Writer(tmp_path) as writer:
        for sensor, duration_s in zip(spans, (100, 50, 300, 7), strict=True):
            writer.add(Effort(time=0, sensor=sensor, channel=0, clock=False, duration_s=duration_s))
        writer.commit()
    for sensor, own in spans.items():
        for time, duration_s in own:
            add_passage(tmp_path, f"{sensor}{time}", time=time, duration_s=duration_s, sensor=sensor, clock=False)
    with Store(tmp_path) as store:
        _, channels = figures.traffic(store, Filter(), time_zone("UTC"))
    assert [tuple(one.values()) for one in channels.values()] == [(100, 3, 70), (50, 0, 0), (300, 1, 300), (7, 0, 0)]


def test_levels_are_averaged_as_power_and_units_stay_apart(tmp_path):
    minutes = [(100, "dB re 1 µPa"), (110, "dB re 1 µPa"), (-40, "dB re full scale")]
    with Writer(tmp_path) as writer:
        for n, (db, unit) in enumerate(minutes):
            fields = {"type": "level", "channel": 0, "clock": True, "duration_s": 60, "unit": unit, "broadband_db": db}
            writer.add(Record(time=START + 60 * n, sensor="a", fields=fields))
        writer.add(Effort(time=START, sensor="a", channel=0, clock=True, duration_s=180))
        writer.commit()
    assert re.search(r"107\.4––dB re 1 µPa\s+a0-40\.0––dB re full scale", report(tmp_path).text)


def test_names_stay_text_and_secrets_stay_out(tmp_path, add_passage):
    nodes = {"feed": {"kind": "feed", "source": "rtsp://me:hunter2@camera/live?key=hunter2", "sensor": MARKUP}}
    run = Record(time=0, sensor="", fields={"type": "run", "start": "", "graph": {"nodes": nodes}})
    effort = Effort(time=0, sensor=MARKUP, channel=0, clock=False, duration_s=100)
    findings = {"ais": {"status": "matched", "mmsi": 1, "name": MARKUP}}
    add_passage(tmp_path, "a", run, effort, time=0, sensor=MARKUP, clock=False, file="\udcff.wav", findings=findings)
    with Store(tmp_path) as store:
        store.review("a", "confirmed", note=MARKUP)
    page = report(tmp_path, title=MARKUP)
    assert not page.tags["script"] and not page.tags["img"] and page.text.count(MARKUP) >= 6
    assert "rtsp://camera" in page.text and "hunter2" not in page.text.encode().decode()


def test_no_path_of_the_machine_is_passed_on(tmp_path):
    def run(home, model):
        nodes = {
            "audio": {"paths": [f"{home}/north mole", f"{home}/b.wav"], "sensors": {"a": {"notes": f"{home}/a.txt"}}},
            "feed": {"source": f"file://{home}/live.wav", "other": f"folder:{home}/in", "time_format": "%d/%m/%Y"},
            "blades": {"model": f"{home}/{model}"},
            "fusion": {"out": "~/private/results", "publish": f"ipc://{home}/watch"},
        }
        return results.record("run", start="2026-06-01", graph={"nodes": nodes})

    runs = run("/home/private one", "old.st"), run("/mnt/private", "old.st"), run("/home/private one", "new.st")
    socket = "/home/private one/feed"  # as a feed on ipc:// is named
    heard = results.effort(0, 600, sensor=socket), results.passage("a", sensor=socket)
    text = report(results.fill(tmp_path, *runs, *heard)).text
    assert "private" not in text and "/home" not in text and "%d/%m/%Y" in text
    assert '["…/north mole", "…/b.wav"]' in text and "ipc://…/watch" in text
    assert text.count("→") == 1 and "blades.model …/old.st → …/new.st" in text


def test_a_clock_that_is_decades_out_gives_a_chart_of_bounded_size(season, add_passage):
    add_passage(
        season, "early", Effort(time=86400, sensor="north-mole", channel=0, clock=True, duration_s=600), time=86400
    )
    page = report(season)
    assert page.figures["passages"] == "71" and page.tags["rect"] < 3 * figures.MOST_BARS


def test_time_not_listened_to_is_hatched_and_has_no_bar():
    chart = charts.bar_chart(np.array([3.0, 0, 0, 6]), "abcd", np.array([False, True, True, False]))
    assert chart.blanks == [(25, 50)]
    assert [height for _, _, height in chart.bars] == [50, 100]
