"""Names for exported files."""

import re
from collections import defaultdict
from pathlib import Path

from wakeline.pipeline.system.files import is_device_name

# With its suffix, within the 255 bytes of a file's name.
LONGEST_STEM = 60


class Names:
    """Stems that stay inside the folder, suit every system, and differ even where letter case does not count."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._taken: set[str] = set()
        self._numbers: defaultdict[str, int] = defaultdict(lambda: 1)

    def stem(self, name: str) -> str:
        self._folder.mkdir(exist_ok=True)
        safe = re.sub(r"[^\w.+$ -]", "_", name)[-LONGEST_STEM:].strip(". ") or "_"
        stem = plain = f"_{safe}" if is_device_name(safe) else safe
        while stem.casefold() in self._taken:
            self._numbers[plain] += 1
            stem = f"{plain}-{self._numbers[plain]}"
        self._taken.add(stem.casefold())
        return stem
