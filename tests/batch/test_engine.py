import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from faults import rows_with_crashes

import texgauge as tg
from texgauge.batch import engine


def test_every_item_is_done_once_and_work_in_flight_is_bounded():
    started, lock, seen = [], threading.Lock(), []

    def task(item):
        with lock:
            started.append(item)
        return 2 * item

    with ThreadPoolExecutor(2) as pool:
        for item, result in engine.run(
            task, range(20_000), pool, more=lambda i, _: [-1] * (i == 5)
        ):
            seen.append(item)
            assert result == 2 * item
            assert len(started) - len(seen) <= 4 * 256
    assert sorted(seen) == list(range(-1, 20_000))


def test_an_error_in_the_task_ends_the_run():
    with ThreadPoolExecutor(2) as pool, pytest.raises(ZeroDivisionError):
        list(engine.run(lambda item: 1 / item, range(9), pool))


def test_progress_moves_within_one_image():
    updates = []
    image = np.random.default_rng(0).random((100, 100))
    list(
        engine.run(
            tg.fuzzy_entropy, [image], threads=1, on_progress=lambda *now: updates.append(now)
        )
    )
    assert (updates[0], updates[-1]) == ((0, 1), (1, 1))
    assert updates == sorted(updates)
    assert len({done for done, _ in updates}) > 5


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="uses signals")
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_file_that_kills_its_worker_costs_only_its_row(tmp_path, jobs):
    names = [f"{n}-crash" if n in (4, 11) else str(n) for n in range(12)]
    for name in names:
        np.save(tmp_path / name, tg.mix2d(20, 0.5, rng=0))
    with tg.Workers(jobs) as workers:
        rows = rows_with_crashes(tmp_path, workers)
    assert [row["status"] for row in rows] == [
        "unreadable" if "crash" in n else "ok" for n in names
    ]
    assert "crashed" in rows[4]["message"]
