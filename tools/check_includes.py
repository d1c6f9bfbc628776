"""Checks every #include against folders.toml, so that the layers stay in order."""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
USES: dict[str, list[str]] = tomllib.loads((ROOT / "tools/folders.toml").read_text())
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)')


def reachable(folder: str) -> set[str]:
    return {folder}.union(*map(reachable, USES[folder]))


def folder_of(path: Path) -> str | None:
    return next((folder for folder in USES if path.is_relative_to(ROOT / folder)), None)


def project_header(name: str, includer: Path) -> Path | None:
    candidates = (base / name for base in (includer.parent, ROOT / "src", ROOT / "include"))
    return next((path.resolve() for path in candidates if path.is_file()), None)


def faults_in(path: Path) -> Iterator[str]:
    folder, shown = folder_of(path), path.relative_to(ROOT)
    if not folder:
        yield f"{shown}: its folder is not in tools/folders.toml"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        header = project_header(match[1], path) if (match := INCLUDE.match(line)) else None
        if header and folder_of(header) not in reachable(folder):
            yield f"{shown}:{number}: {folder} may not include {header.relative_to(ROOT)}"


def main() -> None:
    tops = sorted({Path(folder).parts[0] for folder in USES})
    paths = (path for top in tops for path in sorted((ROOT / top).rglob("*.[ch]")))
    sys.exit("\n".join(fault for path in paths for fault in faults_in(path)) or 0)


if __name__ == "__main__":
    main()
