"""What `torch.compile(..., options=)` takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from frit._native import Error

OF_SESSIONS = ("precision", "target", "memory_limit", "cache", "interpret")


@dataclass(frozen=True)
class Options:
    freeze: bool = True
    eager_random: bool = False
    session: dict[str, Any] = field(default_factory=dict)


def checked_options(given: Mapping[str, Any]) -> Options:
    known = ("freeze", "eager_random", *OF_SESSIONS)
    if unknown := [name for name in given if name not in known]:
        raise Error(f"there is no option {', '.join(unknown)}; there are {', '.join(known)}")
    own = {name: bool(value) for name, value in given.items() if name not in OF_SESSIONS}
    return Options(**own, session={name: given[name] for name in OF_SESSIONS if name in given})
