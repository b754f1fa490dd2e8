"""Tasks for worker processes, which import them from here."""

import os
import signal
from dataclasses import dataclass

from texgauge.entropy.job import EntropyJob


@dataclass(frozen=True, kw_only=True)
class CrashingJob(EntropyJob):
    """Dies as a broken decoder would, on files named ``crash``."""

    def answer(self, entry, page):
        if "crash" in entry.name:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().answer(entry, page)
