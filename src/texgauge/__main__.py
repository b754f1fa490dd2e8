"""The ``texgauge`` program. It starts a worker before it imports the command line."""

import sys

from texgauge.batch.workers import start_early, stop_early_workers
from texgauge.core.startup import gc_paused

#: For the commands that work on local workers by default, what the first worker will need.
_WORKER_IMPORTS = {
    "entropy": ("texgauge.entropy.job", "texgauge.entropy.distribution.histogram"),
    "features": ("texgauge.feature_table.job",),
    "train": ("texgauge.classification.job",),
    "classify": ("texgauge.classification.job",),
    "segment": ("texgauge.classification.segmenting",),
    "search": ("texgauge.descriptors.multiscale", "texgauge.io.loader"),
    "learn": ("texgauge.batch.pages",),
    "check": ("texgauge.inspection.job",),
}
#: With one of these flags, the command has no use for that worker.
_OTHER_WORKERS = ("--help", "--jobs", "--scheduler", "--watch")


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    try:
        if command in _WORKER_IMPORTS and not any(a.startswith(_OTHER_WORKERS) for a in arguments):
            start_early(*_WORKER_IMPORTS[command])
        with gc_paused():
            from texgauge.cli import app
        app.main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        stop_early_workers()


if __name__ == "__main__":
    main()
