import json

from archives import noise, record


def test_it_shows_span_effort_gaps_overlaps_and_bad_files(wakeline, tmp_path):
    for at_s in (0, 10, 50, 57):
        record(tmp_path, noise(10), at_s)
    (tmp_path / "dead.wav").touch()

    done = wakeline("scan", tmp_path, "--json", "--timezone", "UTC+2", status=1)

    records = [json.loads(line) for line in done.stdout.splitlines()]
    (sensor,) = [it for it in records if it["type"] == "sensor"]
    assert (sensor["start"], sensor["end"]) == ("2024-05-01T10:00:00.000Z", "2024-05-01T10:01:07.000Z")
    assert (sensor["files"], sensor["effort_s"], sensor["gap_s"], sensor["overlap_s"]) == (4, 37, 30, 3)
    assert [it["error"] for it in records if it["type"] == "file"] == [None] * 4 + ["it is empty"]

    table = wakeline("scan", tmp_path, "--files", status=1)
    assert "overlap" in table.stdout and "2024-05-01 12:01:07Z" in table.stdout
    assert "dead.wav: it is empty" in table.stderr
