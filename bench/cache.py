"""Files that are slow to make, kept between runs in the user's cache folder."""

import os
from collections.abc import Callable
from pathlib import Path

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "frit-bench"


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The file of that name. If it is missing, `write` makes it, and it appears only when whole."""
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{os.getpid()}-{name}")
        try:
            write(partial)
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)
    return path
