"""An embedder whose worker is killed midway."""

import os
import signal
from pathlib import Path


class Mortal:
    """The first worker that meets the fatal text is killed, with its batch computed but not given.
    Each batch leaves a line in the journal: its process, its size and the gear that ran."""

    def __init__(self, embedder, fatal_text, folder):
        self.embedder, self.fatal_text = embedder, fatal_text
        self.grave, self.journal = Path(folder, "grave"), Path(folder, "journal")
        self.gear_for = embedder.gear_for

    def __call__(self, texts):
        vectors = self.embedder(texts)
        if self.fatal_text in texts and not self.grave.exists():
            self.grave.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        gear = self.embedder.session.plan()["gear"] or {"batch_size": 0}
        with self.journal.open("a") as file:
            print(os.getpid(), len(texts), gear["batch_size"], file=file)
        return vectors

    def batches(self):
        return [tuple(map(int, line.split())) for line in self.journal.read_text().splitlines()]
