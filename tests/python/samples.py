"""Runs the code samples of a page of the manual, in order and in one folder.

Python's blocks continue one another, in one process. Each command of a shell block must succeed.
A C block that has an #include is a file, and any other goes into manual/fragment.c.in, whose
objects it may use. manual/names.py has the names that Python's samples take for granted,
and manual/stand_ins.py makes the files.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import frit
from manual import stand_ins
from runtime_alone import LIBRARY

ROOT = Path(__file__).parents[2]
HERE = Path(__file__).with_name("manual")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_CODE = {"", "text", "json"}
SECONDS = 600

# The samples that are not run: a command of the shell, or else a whole block.
EXEMPT = {
    "it is a goal of the Makefile, which is only looked up": r"^make ",
    "it installs": r"^(pip|apt) install ",
    "it builds Frit": r"^(cmake (-S \. -B|--build|--install)|ninja -C) build/",
    "it needs a developer's build or .venv": r"^(\w+=\S+ |tests/gpu/simulate )?(\.venv|build)/",
    "it is a benchmark": r"^python -m bench\b",
    "it starts a cluster, as the example's own test does": (
        r"^(python examples/ray_|curl http://127\.0\.0\.1:8000 |mpirun -n \d+ python examples/)"
    ),
    "it needs PyTorch on a real GPU": r"\.cuda\(\)",
}
# Only test_gpu_manual.py runs these.
ON_A_GPU = r'device="cuda|--device cuda|--target cuda:'
# These are compiled and linked, but not run.
WITH_DEVICE_MEMORY = r"\.on_device = true"


@dataclass(frozen=True)
class Sample:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    def has(self, pattern):
        return bool(re.search(pattern, self.text))


def samples_of(page):
    """A shell block gives one for each command."""
    text = page.read_text()
    for block in re.finditer(r"^( *)```(\S*)\n(.*?)^\1```$", text, re.DOTALL | re.MULTILINE):
        language, line = block[2], text.count("\n", 0, block.start(3)) + 1
        code = re.sub(f"(?m)^{block[1]}", "", block[3])
        if language == "sh":
            for command in re.finditer(r"(?m)^(.*\\\n)*.+", code):
                yield Sample(page, line + code.count("\n", 0, command.start()), "sh", command[0])
        elif language not in NO_CODE:
            assert language in ("python", "c"), f"{page}:{line}: nothing runs {language}"
            yield Sample(page, line, language, code)


def is_excerpt(sample):
    """Of Frit's own sources, which the build compiles."""
    opening = sample.text.partition("\n")[0]
    return (
        sample.language == "c"
        and opening.startswith("static ")
        and any(opening in path.read_text() for path in (ROOT / "src").rglob("*.c"))
    )


def to_run(page, gpu):
    return [
        sample
        for sample in samples_of(page)
        if not any(map(sample.has, EXEMPT.values()))
        and not is_excerpt(sample)
        and (gpu or not sample.has(ON_A_GPU))
    ]


class Reader:
    """Someone who tries the samples of a page, with Frit installed."""

    def __init__(self, folder):
        self.folder, self._python = folder, None
        tools = folder / ".tools"
        tools.mkdir()
        (tools / "frit").symlink_to(Path(frit.__file__).with_name("frit"))
        (tools / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (tools / "python").chmod(0o755)
        libraries = {
            "frit": frit.get_library(),
            "frit-runtime": f"-L{LIBRARY.parent} -lfrit-runtime",
        }
        for name, flags in libraries.items():
            (tools / f"{name}.pc").write_text(
                f"Name: {name}\nDescription:\nVersion: {frit.__version__}\nLibs: {flags}\n"
                f"Libs.private: -lm\nCflags: -I{frit.get_include()}\n"
            )
        self._environment = os.environ | {
            "PATH": f"{tools}:{os.environ['PATH']}",
            "PKG_CONFIG_LIBDIR": str(tools),
            "LD_LIBRARY_PATH": f"{Path(frit.get_library()).parent}:{LIBRARY.parent}",
        }
        stand_ins.furnish(folder, ROOT)

    def try_all(self, samples):
        try:
            for position, sample in enumerate(samples):
                stand_ins.choose_model(self.folder, sample.text)
                if sample.language == "python":
                    self._try_python(sample)
                elif sample.language == "c":
                    self._try_c(sample, samples[position + 1 :])
                else:
                    self._try_command(sample, sample.text)
        finally:
            if self._python:
                self._python.kill()
                self._python.communicate()

    def _try_command(self, sample, command):
        """Gives its standard error. Its variables last until the next."""
        saved = self.folder / ".tools" / "variables"
        script = f"set -a -e -o pipefail\n{command}\nenv -0 > {saved}"
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        assert not done.returncode, f"{sample}: {command}\n{done.stdout}{done.stderr}"
        pairs = os.fsdecode(saved.read_bytes()).split("\0")[:-1]
        self._environment = dict(pair.split("=", 1) for pair in pairs)
        return done.stderr

    def _try_c(self, sample, later):
        code = f'#line {sample.line} "{sample.page}"\n{sample.text}'
        build = "cc -std=c17 -Werror $(pkg-config --cflags frit)"
        if not sample.has("#include"):
            (self.folder / "sample.inc").write_text(code)
            shutil.copy(HERE / "fragment.c.in", self.folder / "sample.c")
            name = "sample.c" + " -DFREES_ERROR" * sample.has("frit_error_free")
        else:
            named = later and later[0].language == "sh" and re.search(r"\w+\.c\b", later[0].text)
            name = named[0] if named else "sample.c"
            (self.folder / name).write_text(code)
            if not sample.has(r"\bmain\("):
                self._try_command(sample, f"{build} -fsyntax-only {name}")
                return
        self._try_command(sample, f"{build} {name} $(pkg-config --libs frit) -lm -o sample")
        if not sample.has(WITH_DEVICE_MEMORY):
            assert not self._try_command(sample, "./sample"), f"{sample} prints an error"

    def _try_python(self, sample):
        self._python = self._python or subprocess.Popen(
            [sys.executable, HERE / "names.py"],
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        request = str(sample.page), "\n" * (sample.line - 1) + sample.text
        print(json.dumps(request), file=self._python.stdin, flush=True)
        assert self._python.stdout.readline() == "done\n", f"{sample} fails; see standard error"
