from wakeline import Graph
from wakeline.pipeline.identity import fingerprint, suits

STORED = [
    {
        "tracker": "b0ce226feaf2f6c677adf62764bbb6a56de043e46b9488d2323bb6ca156649ed",
        "loudness": "853a4d2ceb15b0a4168447a852f8ca69bbd9b8cc851864b95b042b7dbc114cee",
    },
    {
        "tracker": "46653df5304273781ab62bef572e1c3115538af8b2d52f8e0300c2968f5360d2",
        "loudness": "683eaac60201209012022b11cedf4aa7a2f62c90218af56b00196baf45679dbe",
    },
]


def nodes(tracker=None, **sensor):
    tables = {
        "audio": {"paths": ["."]},
        "demon": {"inputs": ["audio"]},
        "tracker": {"inputs": ["demon"], **(tracker or {})},
        "levels": {"inputs": ["audio"]},
        "loudness": {"inputs": ["levels"], "sensors": {"*": {"full_scale_db": 170.0, **sensor}}},
    }
    return Graph({"nodes": tables}).nodes


def test_the_states_of_earlier_releases_suit_the_same_settings_and_no_others():
    same, other = nodes(), nodes({"explain": True}, depth_m=20)
    for stored in [*STORED, {name: fingerprint(same[name]) for name in STORED[0]}]:
        for name, digest in stored.items():
            assert suits(same[name], digest)
            assert not suits(other[name], digest)
