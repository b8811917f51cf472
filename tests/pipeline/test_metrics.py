import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from toys import Count, graph, wait_for

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Watermark
from wakeline.pipeline.metrics import serve_metrics
from wakeline.pipeline.run import Run
from wakeline.pipeline.status import running_graphs


def test_metrics_and_health_follow_the_run(tmp_path):
    stuck = graph(a={"count": 10**9, "pause_s": 0.001}, m={"inputs": ["a"], "at": 300, "trouble": "hang"})
    with Run(stuck, checkpoints=tmp_path / "saved") as run, serve_metrics(run.status, 0) as address:
        next(iter(run))
        wait_for(lambda: run.status()["nodes"][0]["emitted"] > 400 and run.status()["nodes"][0]["rate"])
        with httpx.Client(base_url=address, trust_env=False) as client:
            families = text_string_to_metric_families(client.get("/metrics").text)
            figures = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
            assert client.get("/health").json()["nodes"]["a"] == "running"
            assert client.get("/metrics", headers={"Host": "elsewhere.example"}).status_code == 403
        assert figures["wakeline_link_sent_total", "a->m"] > 400
        assert figures["wakeline_node_queue", "m"] >= 100
        assert figures["wakeline_node_lag_seconds", "m"] >= 100
        assert [len(status["nodes"]) for status in running_graphs(tmp_path)] == [2]
        with pytest.raises(InputError, match="in use"), serve_metrics(run.status, int(address.rpartition(":")[2])):
            pass
    assert running_graphs(tmp_path) == []


def test_a_live_source_that_sends_only_marks_shows_as_quiet():
    class Dead(Count):
        def read(self):
            while True:
                time.sleep(0.01)
                yield Watermark(time=0.0, sensor="a")

    with Run(graph(a={"kind": Dead, "live": True}, m={"inputs": ["a"]})) as run:
        wait_for(lambda: (run.status()["nodes"][0]["quiet_s"] or 0) > 0.2)
        assert run.status()["nodes"][1]["quiet_s"] is None


def test_an_unhealthy_run_answers_503():
    status = {"healthy": False, "nodes": [{"name": "m", "state": "restarting"}]}
    with serve_metrics(lambda: status, 0) as address:
        assert httpx.get(f"{address}/health", trust_env=False).status_code == 503
