"""The plan of a job that goes on from checkpoints, kept until it ends: they fit no other plan."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from wakeline.jobs.archive.resume import Resumption
from wakeline.jobs.archive.tasks import SoundStretch
from wakeline.nodes.ingest.streams import Piece
from wakeline.pipeline.codec import DecodeError, dumps, loads
from wakeline.pipeline.disk import write_whole
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data
from wakeline.pipeline.split.work import Task

FORMAT = 1


class JobPlan(Data):
    tasks: list[Task]
    left: Resumption
    format: int = FORMAT

    def pieces(self) -> list[Piece]:
        """All that the tasks read."""
        stretches = (it for task in self.tasks for it in task.stretches if isinstance(it, SoundStretch))
        return [piece for stretch in stretches for piece in stretch.stream.pieces]


class Unfinished:
    """The folder `job` of a result store, which also takes the run's checkpoints."""

    def __init__(self, out: Path) -> None:
        self.folder = out / "job"

    def load(self) -> JobPlan | None:
        """The plan of a job that was cut short, if its files are still where they were."""
        try:
            plan: JobPlan = loads((self.folder / "plan").read_bytes())
        except (FileNotFoundError, DecodeError):
            return None
        usable = plan.format == FORMAT and all(Path(piece.header.path).exists() for piece in plan.pieces())
        return plan if usable else None

    def begin(self, plan: JobPlan) -> None:
        """Keep a new plan, in place of all that is there."""
        self.remove()
        self.folder.mkdir(exist_ok=True)
        if any(path.stem != "stale" for path in self.folder.iterdir()):
            raise InputError("the job needs this name for a folder of its own. Rename yours", place=self.folder)
        self.keep_stale(plan.left.unsettled)
        write_whole(self.folder / "plan", [dumps(plan)])

    def stale(self) -> set[str]:
        """The stored passages that the job has not yet found again."""
        return set(loads((self.folder / "stale").read_bytes()))

    def keep_stale(self, ids: Iterable[str]) -> None:
        """Replace those."""
        write_whole(self.folder / "stale", [dumps(list(ids))])

    def remove(self) -> None:
        """Remove the folder if it is a job's, which the file `stale` shows. That goes last, and the plan first.

        So what is left of a folder that goes only in part is never used, and goes the next time.
        """
        if (stale := self.folder / "stale").is_file():
            (self.folder / "plan").unlink(missing_ok=True)
            for path in set(self.folder.iterdir()) - {stale}:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            stale.unlink()
            self.folder.rmdir()
