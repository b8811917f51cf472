"""What is wrong with a station now: the notices of a `trouble` that no later notice has ended."""

import json
import sqlite3

from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.store.rows import Fields, storable
from wakeline.pipeline.messages import Gap, Message, Notice

# The trouble of a wrong sample rate, under which all of a passage's frequencies are wrong.
WRONG_RATE = "rate"
# The `channels` of a trouble that concerns all of them, as JSON.
_WHOLE_SENSOR = "[]"


class Troubles:
    """The writer's copy of the table `troubles`, with the changes that are still to be committed."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # The time and the text, by sensor, kind and channels.
        self._rows = {tuple(row[:3]): tuple(row[3:]) for row in db.execute("SELECT * FROM troubles")}

    def add(self, message: Message) -> None:
        """A warning begins a trouble, and an `info` notice ends it. That of a channel also ends with its stream."""
        (sensor,) = storable(message.sensor)
        if isinstance(message, Notice) and message.trouble:
            key = sensor, message.trouble, json.dumps(message.channels)
            if message.level == "info":
                self._rows.pop(key, None)
            else:
                self._rows.setdefault(key, storable(message.time, message.text))
        elif isinstance(message, Gap):
            self._rows = {key: row for key, row in self._rows.items() if key[0] != sensor or key[2] == _WHOLE_SENSOR}

    def clear(self) -> None:
        """End them all."""
        self._rows = {}

    def warnings(self, passage: Passage) -> Fields:
        """The field that a passage's record gets where a trouble spoils its figures."""
        _, text = self._rows.get(storable(passage.sensor, WRONG_RATE, _WHOLE_SENSOR), (None, None))
        return {"warnings": [text]} if text else {}

    def write(self) -> None:
        """Bring the table up to date, within the caller's transaction."""
        rows = {(*key, *row) for key, row in self._rows.items()}
        if rows != set(map(tuple, self._db.execute("SELECT * FROM troubles"))):
            self._db.execute("DELETE FROM troubles")
            self._db.executemany("INSERT INTO troubles VALUES (?, ?, ?, ?, ?)", rows)
