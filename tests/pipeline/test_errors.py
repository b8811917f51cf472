import pytest

from wakeline.pipeline.errors import InputError, naming


def test_an_error_keeps_its_cause_and_key_as_it_gains_places():
    with pytest.raises(InputError) as raised, naming("station.toml"), naming("line 3"):
        raise InputError("should be above 0", key=["nodes", "feed", "rate_hz"])
    assert str(raised.value) == "station.toml: line 3: nodes.feed.rate_hz: should be above 0"
    assert (raised.value.cause, raised.value.key) == ("should be above 0", ("nodes", "feed", "rate_hz"))
