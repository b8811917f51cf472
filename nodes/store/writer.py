"""The one writer of a store."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.nodes.messages.soundscape import MinuteSpectrum
from wakeline.nodes.store.database import LINES, RUN_LOCK, connect, explained, transaction
from wakeline.nodes.store.reviews import follow_vessels, note_withdrawal
from wakeline.nodes.store.rows import (
    Fields,
    Row,
    as_record,
    details_row,
    differences,
    is_final,
    level_row,
    passage_row,
    record_row,
    storable,
    to_json,
)
from wakeline.nodes.store.spectra import write_spectra
from wakeline.nodes.store.troubles import Troubles
from wakeline.pipeline.disk import take_lock, write_whole
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap, Message, Notice, Record
from wakeline.pipeline.system.files import is_held, sync_file, sync_name

# Stretches of effort that lie closer than this are one: a few samples at the lowest rate, and well above rounding.
TOUCHING_S = 1e-3
# While this file exists, some lines may have been replaced by later ones.
REPLACED = ".replaced"


class Writer:
    """Gathers messages, and stores them at `commit`. Storing the same message again changes nothing.

    The database is locked only within `commit`, so reviews are written while a run goes on. JSON lines are committed
    to the database first and appended afterwards, so the file never shows a line that a crash could take back.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._passages: dict[str, tuple[Passage | None, str]] = {}
        self._records: dict[Row, tuple[Row, Fields]] = {}
        self._effort: dict[Row, list[list[float]]] = {}
        self._levels: list[Row] = []
        self._spectra: list[MinuteSpectrum] = []
        self._runs: list[str] = []
        self._lines_owed = True
        with explained(self.folder), ExitStack() as stack:
            if self.folder.is_file():
                raise InputError(f"{self.folder}: this is a file, and a result store is a folder; choose another name")
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((self.folder / RUN_LOCK).open("a"))
            if not take_lock(lock.fileno()):
                raise InputError(f"{self.folder}: another run is using this store; stop it, or choose another folder")
            self._db = stack.enter_context(closing(connect(self.folder, create=True)))
            self._append_lines()
            self._troubles = Troubles(self._db)
            for made in (self.folder / LINES, self.folder.absolute()):
                sync_name(made)
            self._held = stack.pop_all()

    def add(self, message: Message) -> None:
        """Keep effort, a minute's spectrum or anything that has a record for the next commit. Pass over the rest."""
        if isinstance(message, Effort):
            stretches = self._effort.setdefault(storable(message.sensor, message.channel, message.clock), [])
            if stretches and abs(message.time - stretches[-1][1]) <= TOUCHING_S:
                stretches[-1][1] = message.time + message.duration_s
            else:
                stretches.append([message.time, message.time + message.duration_s])
        elif isinstance(message, Record) and message.fields["type"] == "level":
            self._levels.append(level_row(message))
        elif isinstance(message, MinuteSpectrum):
            self._spectra.append(message)
        elif isinstance(message, Passage):
            self._passages[message.id] = message, to_json(message.record() | self._troubles.warnings(message))
        elif isinstance(message, Record) and message.fields["type"] == "run":
            self.end_open()
            self._runs.append(to_json(message.fields))
        elif isinstance(message, Record) and _is_withdrawn_passage(message.fields):
            self.withdraw([message.fields["id"]])
        elif isinstance(message, Gap | Notice):
            self._troubles.add(message)
            self._add_record(message)
        else:
            self._add_record(message)

    def _add_record(self, message: Message) -> None:
        if (fields := as_record(message)) is not None:
            row = record_row(message, fields)
            self._records[row[:2]] = row, fields

    def end_open(self) -> None:
        """End what is stored as under way, and every trouble. A run does so as it begins and as it finishes.

        A worker that only restarts does not, since its run goes on.
        """
        end = "SET record = json_set(record, '$.state', 'ended', '$.interrupted', json('true'))"
        self._troubles.clear()
        with explained(self.folder), transaction(self._db):
            self._db.execute(f"UPDATE records {end} WHERE json_extract(record, '$.state') = 'open'")
            self._db.execute(f"UPDATE passage_details {end} WHERE id IN (SELECT id FROM passages WHERE state = 'open')")
            self._db.execute("UPDATE passages SET state = 'ended' WHERE state = 'open'")
            self._db.execute("DELETE FROM troubles")

    def withdraw(self, passage_ids: Iterable[str]) -> None:
        """Remove these passages at the next commit, unless they are added again first. Their reviews are kept."""
        for id in passage_ids:
            self._passages[id] = None, to_json({"type": "passage", "id": id, "state": "withdrawn"})

    def commit(self, checkpoint: bytes | None = None) -> None:
        """Store all that was added, and `checkpoint` if there is one, in one transaction that survives a power cut."""
        with explained(self.folder):
            if self._lines_owed:
                self._append_lines()
            with transaction(self._db):
                lines = [*self._write_runs(), *self._write_passages(), *self._write_records()]
                self._write_effort()
                self._troubles.write()
                write_spectra(self._db, self._spectra)
                self._db.executemany("REPLACE INTO levels VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", self._levels)
                at, owed = self._owed() if self._lines_owed else (_size(self.folder / LINES), b"")
                self._db.execute(
                    "UPDATE position SET checkpoint = coalesce(?, checkpoint), lines_at = ?, lines = ?",
                    (checkpoint, at, owed + "".join(f"{x}\n" for x in lines).encode()),
                )
            for gathered in (self._passages, self._records, self._effort, self._levels, self._spectra, self._runs):
                gathered.clear()
            if lines:
                self._append_lines()

    def committed(self) -> bytes | None:
        """The last checkpoint that was committed."""
        checkpoint: bytes | None = self._db.execute("SELECT checkpoint FROM position").fetchone()[0]
        return checkpoint

    def close(self) -> None:
        """Free the store for another run. What was added since the last commit is not stored."""
        with self._held, suppress(InputError), explained(self.folder):
            if self._lines_owed:
                self._append_lines()
            if not self._lines_owed:
                # So that a user may move the file away between runs, and not find its last lines written again.
                self._lines_owed = True
                self._db.execute("UPDATE position SET lines = x'' WHERE length(lines)")
                if (self.folder / REPLACED).exists():
                    _drop_replaced(self.folder / LINES)
                    (self.folder / REPLACED).unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _append_lines(self) -> None:
        """Make the file end with the lines of the last commit, whatever part of them a crash left there.

        While another program keeps writers out of it, as a spreadsheet does on Windows, the lines stay owed.
        """
        self._lines_owed = True
        at, lines = self._owed()
        try:
            file = (self.folder / LINES).open("a+b")
        except OSError as error:
            if is_held(error):
                return
            raise
        with file:
            file.seek(at)
            found = file.read(len(lines))
            if not lines.startswith(found):
                file.truncate(at)
                found = b""
            if lines:
                file.write(lines[len(found) :])
                sync_file(file)
        self._lines_owed = False

    def _owed(self) -> tuple[int, bytes]:
        """Where the committed lines that the file may lack begin in it, and those lines."""
        at, lines = self._db.execute("SELECT lines_at, lines FROM position").fetchone()
        return at, lines

    def _write_passages(self) -> list[str]:
        lines = []
        for id, (passage, line) in self._passages.items():
            known = self._db.execute("SELECT record FROM passage_details WHERE id = ?", storable(id)).fetchone()
            if passage is None:
                note_withdrawal(self._db, *storable(id))
                self._db.execute("DELETE FROM passage_details WHERE id = ?", storable(id))
                self._db.execute("DELETE FROM passages WHERE id = ?", storable(id))
            else:
                self._db.execute(f"REPLACE INTO passages VALUES (?{', ?' * 18})", passage_row(passage))
                self._db.execute(f"REPLACE INTO passage_details VALUES (?{', ?' * 11})", details_row(passage, line))
                self._db.execute("DELETE FROM withdrawn WHERE id = ?", storable(id))
            lines += self._line(line, known)
        if self._db.execute("SELECT 1 FROM withdrawn WHERE successor IS NULL").fetchone():
            follow_vessels(self._db, storable(*self._passages))
        return lines

    def _write_records(self) -> list[str]:
        lines = []
        for row, fields in self._records.values():
            known = self._db.execute("SELECT record FROM records WHERE type = ? AND id = ?", row[:2]).fetchone()
            if fields.get("state") == "withdrawn":
                self._db.execute("DELETE FROM records WHERE type = ? AND id = ?", row[:2])
            elif not known or known[0] != row[-1]:
                self._db.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", row)
            lines += self._line(row[-1], known)
        return lines

    def _line(self, line: str, known: Row | None) -> list[str]:
        """`line`, where it is a result and is news beside the `known` row that it replaces."""
        if known and known[0] == line:
            return []
        if known and is_final(json.loads(known[0])):
            (self.folder / REPLACED).touch()
        fields = json.loads(line)
        return [line] * (is_final(fields) and bool(known or fields.get("state") != "withdrawn"))

    def _write_runs(self) -> list[str]:
        """A run is kept where it is the first, or where anything but its `start` differs from the last one's."""
        lines = []
        for run in map(json.loads, self._runs):
            last = self._db.execute("SELECT record FROM runs ORDER BY number DESC LIMIT 1").fetchone()
            aside = {"start": None, "changes": None}
            changes = differences(json.loads(last[0]) | aside, run | aside) if last else {}
            if changes or not last:
                lines.append(to_json(run | {"changes": changes}))
                self._db.execute("INSERT INTO runs (record) VALUES (?)", lines[-1:])
        return lines

    def _write_effort(self) -> None:
        """Effort is kept as the union of all stretches, so that time heard twice counts once."""
        channel = "sensor = ?1 AND channel = ?2 AND clock = ?3"
        last_before = f"coalesce((SELECT max(time) FROM effort WHERE {channel} AND time <= ?4), ?4)"
        touching = f"FROM effort WHERE {channel} AND until >= ?4 AND time BETWEEN {last_before} AND ?5"
        for key, stretches in self._effort.items():
            for time, until in stretches:
                values = (*key, time - TOUCHING_S, until + TOUCHING_S)
                touched = self._db.execute(f"SELECT time, until {touching}", values).fetchall()
                self._db.execute(f"DELETE {touching}", values)
                starts, ends = zip((time, until), *touched, strict=True)
                self._db.execute("INSERT INTO effort VALUES (?, ?, ?, ?, ?)", (*key, min(starts), max(ends)))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _is_withdrawn_passage(fields: Fields) -> bool:
    return (fields["type"], fields.get("state")) == ("passage", "withdrawn")


def _drop_replaced(path: Path) -> None:
    """Leave the last line of each result. One that is withdrawn goes whole, unless its line was moved away."""
    places: dict[tuple[str, str], int] = {}
    dropped = set()
    with path.open("a+b") as lines:
        lines.seek(0)
        for number, line in enumerate(lines):
            with suppress(ValueError, LookupError, TypeError):  # it has no id, or is none of ours
                fields = json.loads(line)
                if (key := (fields["type"], fields["id"])) in places:
                    dropped |= {places[key], number} if fields.get("state") == "withdrawn" else {places[key]}
                places[key] = number

    def kept() -> Iterator[bytes]:
        with path.open("rb") as lines:  # closed again before it is replaced, as Windows asks
            yield from (line for number, line in enumerate(lines) if number not in dropped)

    if dropped:
        write_whole(path, kept())
