import pytest

from wakeline import Node, Record, Sink, check_node

RECORDS = [Record(time=float(second), sensor="pier", fields={"n": second}) for second in range(6)]


class Forgetful(Sink):
    accepts = (Record,)

    def step(self, message):
        return []

    def commit(self, checkpoint):
        pass

    def committed(self):
        return None


class Secretive(Node):
    accepts = emits = (Record,)
    count = 0

    def step(self, message):
        self.count += 1
        yield Record(time=message.time, sensor="pier", fields={"count": self.count})


class Meddling(Node):
    accepts = emits = (Record,)

    def step(self, message):
        message.fields["seen"] = True
        yield message


@pytest.mark.parametrize(
    ("cls", "fault"),
    [(Forgetful, "lost its checkpoint"), (Secretive, "saved and restored"), (Meddling, "changed its input")],
)
def test_a_node_that_breaks_a_rule_fails(cls, fault):
    records = [Record(time=record.time, sensor="pier", fields=dict(record.fields)) for record in RECORDS]
    with pytest.raises(AssertionError, match=fault):
        check_node(cls, {}, records)


def test_a_sink_may_be_said_to_have_no_store():
    assert check_node(Forgetful, {}, RECORDS, stores=False) == []
