"""When earlier work may be resumed, and which outputs a resumed run may replace."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from texgauge import __version__
from texgauge.batch.journal import Journal, journal_path
from texgauge.batch.options import RunOptions
from texgauge.core.types import PathName
from texgauge.io.files import content_hash, stamp
from texgauge.io.output import check_free


def digest(value: Any) -> str:
    """Return a short hash of what JSON can hold. Tables of 0.2.0 are recognized by these hashes."""
    text = json.dumps(value, sort_keys=True, default=str)
    return "h" + hashlib.sha256(text.encode()).hexdigest()[:12]


def refusal(work: PathName, reason: str) -> ValueError:
    remedy = "repeat the first command, choose another name, or pass --overwrite"
    return ValueError(f"cannot resume {work}: {reason}; {remedy}")


def require_present(work: PathName, missing: Collection[str], options: RunOptions) -> None:
    """Refuse to lose finished work because its inputs are gone: a drive may just be unmounted."""
    if missing and not options.drop_missing:
        raise ValueError(
            f"cannot resume {work}: {len(missing):,} of the files that it was made from are "
            f"missing, such as {min(missing)}. Nothing was changed; bring them back, or pass "
            "--drop-missing to give up their results"
        )


def owns(journal: Journal, output: PathName) -> bool:
    """Return whether this journal's run wrote the file, and nobody has changed it since."""
    hashes = journal.fact("outputs") or {}
    key = _output_key(journal, output)
    return key in hashes and hashes[key] in (None, content_hash(output))


def claim(journal: Journal, outputs: Iterable[PathName], *, finished: bool = False) -> None:
    """Record that the run is writing these files, or with `finished` that it has written them."""
    hashes = {_output_key(journal, o): content_hash(o) if finished else None for o in outputs}
    journal.set_facts(outputs=(journal.fact("outputs") or {}) | hashes)


def _output_key(journal: Journal, output: PathName) -> str:
    return os.fsdecode(journal.file_key(os.path.realpath(output)))


@contextmanager
def open_journal(journal: Journal) -> Iterator[None]:
    """Open a journal. If the work fails before anything is kept, remove it and its new folders."""
    is_new = journal.path is not None and not journal.path.exists()
    parents = journal.path.parents if journal.path else ()
    new_folders = [folder for folder in parents if not folder.exists()]
    worthless = False
    try:
        with journal:
            try:
                yield
            except BaseException:
                with suppress(OSError, ValueError):
                    has_work = not journal.is_empty or journal.fact("outputs")
                    worthless = is_new and not (has_work and journal.fact("settings"))
                raise
    finally:
        if worthless and journal.path:
            with suppress(OSError):  # A folder that holds anything else stays.
                journal.path.unlink()
                for folder in new_folders:
                    folder.rmdir()


class Run:
    """The journal of a command that writes its outputs only at the end, such as ``learn``.

    The journal lies beside the first of the `outputs`. `settings` must state all that decides them,
    apart from the `inputs`.
    """

    def __init__(
        self,
        outputs: Sequence[PathName],
        settings: Mapping[str, Any],
        inputs: Iterable[PathName | None],
        options: RunOptions,
    ) -> None:
        self.journal = Journal(journal_path(outputs[0]), outputs[0])
        self._outputs, self._options = outputs, options
        self._settings = json.loads(json.dumps({**settings, "version": __version__}, default=repr))
        stamps = {os.path.abspath(path): stamp(path) for path in inputs if path}
        self._inputs = {path: list(state) for path, state in stamps.items() if state}
        #: Whether the outputs are already what this run would write.
        self.is_up_to_date = False
        #: Whether it goes on with the work of an earlier run.
        self.is_resumed = False
        check_free(*outputs, overwrite=options.overwrite or self._may_have_written_outputs())

    @contextmanager
    def opened(self) -> Iterator[Journal]:
        """Refuse what would lose work or an output, and else yield the journal to work with."""
        with open_journal(self.journal):
            self._admit()
            yield self.journal

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Enclose the writing of the outputs, which may replace the files that are there.

        Afterwards the journal holds only what lets a further ``--resume`` know them as its own.
        """
        self._check_outputs()
        claim(self.journal, self._outputs)
        yield
        with self.journal.transaction():
            claim(self.journal, self._outputs, finished=True)
            self.journal.set_facts(finished=True)
            self.journal.clear()

    def _may_have_written_outputs(self) -> bool:
        return self._options.resume and journal_path(self._outputs[0]).exists()

    def _check_outputs(self) -> None:
        for output in self._outputs:
            is_ours = self._options.resume and owns(self.journal, output)
            check_free(output, overwrite=self._options.overwrite or is_ours)

    def _admit(self) -> None:
        journal, options = self.journal, self._options
        self._check_outputs()
        has_outputs = any(map(os.path.exists, self._outputs)) and not options.overwrite
        if not journal.is_empty:
            self.is_resumed = options.keeps_earlier(f"the journal {journal.path}")
        if not (self.is_resumed or has_outputs):
            journal.clear(facts=True)
        else:
            self._check_earlier_run()
        self.is_up_to_date = bool(
            journal.fact("finished")
            and journal.fact("inputs") == self._inputs
            and all(owns(journal, output) for output in self._outputs)
        )
        if not self.is_up_to_date:
            journal.set_facts(settings=self._settings, inputs=self._inputs, finished=False)

    def _check_earlier_run(self) -> None:
        subject, earlier = self.journal.subject, self.journal.fact("settings") or {}
        if changed := [
            name for name, value in self._settings.items() if earlier.get(name) != value
        ]:
            raise refusal(subject, f"it was started with other settings ({', '.join(changed)})")
        lost = [path for path in self.journal.fact("inputs") or () if path not in self._inputs]
        require_present(subject, [path for path in lost if not Path(path).exists()], self._options)
        if lost and not self._options.drop_missing:
            raise refusal(subject, f"it was made from {lost[0]}, which is not among these inputs")
