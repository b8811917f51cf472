from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import zmq

from wakeline.nodes.hrrp.node import Hrrp, HrrpSettings, Radar, RadarSettings
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.radar import Frames, RangeProfile
from wakeline.pipeline.codec import encode
from wakeline.pipeline.conformance import check_node, check_source
from wakeline.pipeline.messages import Gap, Notice, Watermark
from wakeline.replay.scatterers import HARBOUR_SWEEP, echoes, ship_track, target, write_frames

START = 1_767_225_600.0


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    rng, times, path = np.random.default_rng(3), START + np.arange(40), tmp_path_factory.mktemp("radar") / "a.npz"
    places = np.stack([60 + np.arange(40) / 1000, np.full(40, 5.0)], 1)
    kinds = enumerate(["cargo", "tug"])
    write_frames(path, [ship_track(kind, f"T{n}", times + n / 2, 15, rng, positions=places) for n, kind in kinds])
    return path


def read(path):
    return list(Radar(RadarSettings(path=path)).read())


def run(model_path, messages):
    node = Hrrp(HrrpSettings(model=model_path))
    return [made for message in messages for made in node.step(message)]


def one_by_one(messages):
    for frames in messages[:-1]:
        for at in (slice(n, n + 1) for n in range(len(frames.times))):
            arrays = {
                name: getattr(frames, name)[at] for name in ("profiles", "times", "tracks", "positions", "aspects")
            }
            yield replace(frames, time=float(frames.times[at][0]), **arrays)
    yield messages[-1]


def test_the_source_conforms_and_keeps_time_order(scene):
    *blocks, end = check_source(Radar, {"path": scene})
    assert np.concatenate([block.times for block in blocks]).tolist() == (START + np.arange(80) / 2).tolist()
    assert all(block.clock for block in blocks) and end.cause == "end"


def test_the_classifier_conforms_and_reports_each_track_window_by_window(scene, model_path):
    messages = read(scene)
    output = check_node(Hrrp, {"model": model_path}, messages, list(one_by_one(messages)), rtol=1e-2)
    tug = [message for message in output if isinstance(message, Evidence) and message.track == "T1"]
    assert [(one.time - START, one.duration_s, one.label) for one in tug] == [
        (0.5, 14, "tug"),
        (15.5, 14, "tug"),
        (30.5, 9, "tug"),
    ]
    assert tug[-1].position == (60.039, 5.0) and tug[-1].details["track_frames"] == 40
    assert [message.label for message in output if isinstance(message, RangeProfile)][-2:] == ["cargo", "tug"]


def test_a_watermark_closes_a_window_and_a_silent_track_is_forgotten(scene, model_path):
    node = Hrrp(HrrpSettings(model=model_path))
    list(node.step(read(scene)[0]))
    assert not list(node.step(Watermark(time=START + 14, sensor="radar")))
    assert [message.track for message in node.step(Watermark(time=START + 16, sensor="radar"))] == ["T0", "T1"]
    list(node.step(Watermark(time=START + 600, sensor="radar")))
    assert not node.state["radar"].tracks


def test_bad_frames_get_one_notice_and_the_rest_go_on(scene, model_path):
    frames, end = read(scene)[0], Gap(time=START + 6, sensor="radar", cause="end")
    holed = frames.profiles.copy()
    holed[::2, 5] = np.nan
    output = run(model_path, [replace(frames, profiles=holed), end])
    assert [message.level for message in output if isinstance(message, Notice)] == ["warning"]
    assert [(message.track, message.label) for message in output if isinstance(message, Evidence)] == [("T1", "tug")]
    (notice,) = run(model_path, [replace(frames, profiles=holed[:, :64]), end])
    assert notice.level == "error" and "64 bins of 2.93 m, and the model was trained on 128" in notice.text


def test_frames_with_no_times_or_tracks_are_each_a_track(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((3, 16)))
    frames, _ = read(tmp_path / "a.npy")
    assert (frames.tracks, frames.times.tolist(), frames.clock) == (["0", "1", "2"], [0, 0.1, 0.2], False)


def test_pushed_returns_arrive_and_a_malformed_message_is_refused(model):
    returns = echoes(target("tug"), [10, 15], HARBOUR_SWEEP, np.random.default_rng(0), snr_db=20)
    sent = Frames(time=START, sensor="any", profiles=returns, times=START + np.arange(2), tracks=["a", "a"])
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        source = Radar(RadarSettings(address=f"zmq+pull://127.0.0.1:{port}", form="stepped"))
        with closing(source.read()) as messages:
            assert isinstance(next(messages), Watermark)
            for frames in [b"nonsense"], encode(replace(sent, tracks=["a"])), encode(sent):
                socket.send_multipart(frames)
            news = (message for message in messages if not isinstance(message, Watermark))
            notice, frames = next(news), next(news)
    assert "refused a message" in notice.text
    assert (frames.sensor, frames.clock) == ("radar", True)
    assert [next(iter(verdict.candidates)) for verdict in model.predict(frames.profiles)] == ["tug", "tug"]
