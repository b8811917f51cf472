"""Seeded damage for the parsers' tests. `WAKELINE_FUZZ=100` makes each try a hundred times as many cases."""

import os
import random
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

# What one case may take. It is processor time, so a busy machine does not trip it.
CASE_CPU_S = 3
EXTRA_BYTES = 1 << 30
_EDGES = [0, 1, 2, 3, 7, 8, 16, 24, 60, 0x7F, 0x80, 0xFF, 0xFFFE, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


class TooSlow(BaseException):
    pass


def fuzz(make, parse, refusal, cases):
    """`parse` what `make(rng)` gives, `cases` times. It may raise only `refusal`, and must both raise that and not."""
    faults, outcomes = {}, set()
    with _capped() as begin_case:
        for seed in range(round(cases * float(os.environ.get("WAKELINE_FUZZ", 1)))):
            case = make(random.Random(seed))
            begin_case()
            try:
                parse(case)
                outcomes.add("taken")
            except refusal:
                outcomes.add("refused")
            except (Exception, TooSlow) as error:
                last = error.__traceback__
                while last.tb_next:
                    last = last.tb_next
                place = f"{type(error).__name__} in {Path(last.tb_frame.f_code.co_filename).name}:{last.tb_lineno}"
                faults.setdefault(place, f"{place}, seed {seed}: {error!s:.200}: {case!r:.300}")
    assert not faults, "\n".join(faults.values())
    assert outcomes == {"taken", "refused"}


def damaged(data, rng, within=None):
    """`data` with a few changes in its first `within` bytes."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 3])):
        at, width, way = rng.randrange(min(len(data), within or len(data)) or 1), rng.choice([1, 2, 4, 8]), rng.random()
        if way < 0.4:
            data[at : at + width] = (rng.choice(_EDGES) % 256**width).to_bytes(width, rng.choice(["little", "big"]))
        elif way < 0.7:
            data[at : at + 1] = rng.randbytes(1)
        elif way < 0.8:
            data[at : at + 1] = bytes([rng.choice(b"0123456789")])
        elif way < 0.87:
            del data[at : at + width]
        elif way < 0.94:
            data[at:at] = data[at : at + 8 * width]
        else:
            del data[at:]
    return bytes(data)


def swapped(value, rng, odd):
    """Nested lists and dicts, with one part replaced by one of `odd`, or left out."""
    if not isinstance(value, list | dict) or not value or rng.random() < 0.05:
        return rng.choice(odd)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.05:
        del value[key]
    else:
        value[key] = swapped(value[key], rng, odd)
    return value


@contextmanager
def _capped():
    """Only Linux limits a case's time and memory. Elsewhere the cases run without."""
    if sys.platform != "linux":
        yield lambda: None
        return
    import resource

    def too_slow(*_):
        raise TooSlow

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, too_slow)
    if limits[1] == resource.RLIM_INFINITY:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + EXTRA_BYTES, limits[1]))
    try:
        yield lambda: signal.setitimer(signal.ITIMER_PROF, CASE_CPU_S)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)
