import math
import os
import socket
import threading
from functools import partial

import pytest
from toys import script

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system import FORKS
from wakeline.pipeline.system.processes import Child, cause_of_death, end_with_parent

both_ways = pytest.mark.parametrize("fresh", sorted({True, not FORKS}))


@both_ways
def test_a_child_hears_its_parent_answers_on_a_socket_and_gives_its_status(fresh):
    def main(parent, listener):
        with listener.accept()[0] as caller:
            caller.sendall(parent.recv()(b"heard"))
        return 3

    with socket.create_server(("127.0.0.1", 0)) as listener, Child("test", main, listener, fresh=fresh) as child:
        child.send(bytes.upper)
        with socket.create_connection(listener.getsockname()) as connection:
            assert connection.recv(9) == b"HEARD"
        assert cause_of_death(child.end(math.inf)) == "exited with status 3"


def stuck(parent, follows):
    if follows:
        end_with_parent(parent)
    parent.send_bytes(str(os.getpid()).encode())
    threading.Event().wait()


@both_ways
@pytest.mark.parametrize(("follows", "cause"), [(True, "exited with status 0"), (False, "was killed")])
def test_a_child_that_does_not_go_when_it_is_told_is_killed(fresh, follows, cause):
    with Child("test", partial(stuck, follows=follows), fresh=fresh) as child:
        assert int(child.listen()) == child.pid
        child.send("go")
        assert cause_of_death(child.end(math.inf if follows else 0.1)) == cause


def test_what_cannot_pass_to_a_fresh_worker_is_named():
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot pass to its worker: .*lock"):
        Child("test", lambda parent: lock.locked(), fresh=True)


NOTEBOOK = """
import os
os.environ |= {"WAKELINE_WORKERS": "fresh", "WAKELINE_LINKS": "tcp"}
print("once")
from toys import Count, Number
from wakeline import Graph, Message, Node, Run, Settings

class Square(Message):
    area: int
    pid: int

class SquareSettings(Settings):
    scale: int = 1

class Squares(Node):
    settings: SquareSettings
    accepts, emits = (Number,), (Square,)
    def step(self, number):
        yield Square(time=number.time, sensor="", area=self.settings.scale * number.value**2, pid=os.getpid())

nodes = {"count": {"kind": Count, "count": 4}, "squares": {"kind": Squares, "inputs": ["count"], "scale": 2}}
print([it.area for it in Run(Graph({"nodes": nodes})) if isinstance(it, Square) and it.pid != os.getpid()])
"""


def test_classes_from_a_script_with_no_main_guard_run_in_fresh_workers(tmp_path):
    with script(NOTEBOOK, folder=tmp_path) as program:
        assert program.communicate() == ("once\n[0, 2, 8, 18]\n", "")
