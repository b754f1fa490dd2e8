"""What becomes of the work of an interrupted run: one policy for every command."""

import os
from collections.abc import Collection, Iterable

from texgauge.core.types import PathName


def keeps_earlier(work: PathName, exists: bool, *, resume: bool, overwrite: bool) -> bool:
    """Earlier work is completed with `resume`, dropped with `overwrite`, and else refused."""
    if exists and not (resume or overwrite):
        raise FileExistsError(
            f"{work} exists, with the work of an earlier run; pass --resume to complete it or "
            "--overwrite to start afresh, or choose another name"
        )
    return exists and resume


def check_one_policy(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise ValueError("resume keeps earlier work and overwrite replaces it; choose one")


def check_dropping(resume: bool, drop_missing: bool) -> None:
    if drop_missing and not resume:
        raise ValueError("drop_missing is an option of resume; add that, or leave it out")


def refusal(work: PathName, reason: str) -> ValueError:
    remedy = "repeat the first command, choose another name, or pass --overwrite"
    return ValueError(f"cannot resume {work}: {reason}; {remedy}")


def check_present(work: PathName, missing: Collection[str], drop_missing: bool) -> None:
    """Refuse to lose finished work because its inputs are gone: a drive may just be unmounted."""
    if missing and not drop_missing:
        raise ValueError(
            f"cannot resume {work}: {len(missing):,} of the files that it was made from are "
            f"missing, such as {min(missing)}. Nothing was changed; bring them back, or pass "
            "--drop-missing to give up their results"
        )


def check_inputs(
    work: PathName, earlier: Iterable[str], current: Collection[str], drop_missing: bool
) -> None:
    """Refuse unless all the `earlier` input files are among the `current` ones, or given up."""
    lost = [path for path in earlier if path not in current]
    check_present(work, [path for path in lost if not os.path.exists(path)], drop_missing)
    if not drop_missing and lost:
        raise refusal(work, f"it was made from {lost[0]}, which is not among these inputs")
