"""Tasks for worker processes, which import them from here."""

import os
import signal
from dataclasses import dataclass

from texgauge.batch.options import RunOptions
from texgauge.batch.tables import Extras, TableOutputs, TableRun
from texgauge.entropy.job import EntropyJob
from texgauge.io.discovery import find_images


@dataclass(frozen=True, kw_only=True)
class CrashingJob(EntropyJob):
    """Dies as a broken decoder would, on files named ``crash``."""

    def process(self, entry, page):
        if "crash" in entry.name:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().process(entry, page)


def rows_with_crashes(folder, executor):
    job, options = CrashingJob.of("permutation", {}), RunOptions(executor=executor)
    run = TableRun(job, find_images(folder).entries, TableOutputs(), options, str, Extras())
    with options.runner() as runner:
        return run.rows(runner)
