"""Against a real scheduler and two worker processes on the loopback address."""

import os
import signal
import threading
import time
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from faults import rows_with_crashes
from skimage import data

import texgauge as tg

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="uses signals")]


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        # By default a LocalCluster gives up on a worker that is down again 15 seconds later.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        # By default a task may kill four workers, each of which takes seconds to start again.
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_the_table_survives_a_killed_worker(client, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    for number in range(120):
        np.save(f"in/{number}.npy", tg.mix2d(90, 0.5, rng=number))
    client.wait_for_workers(2, timeout=60)
    victim, rows_at_kill = next(iter(client.run(os.getpid).values())), []

    def kill_after_some_rows():
        for _ in range(36_000):
            if os.path.exists("t.csv") and (rows := Path("t.csv").read_text().count(",ok,")) > 3:
                os.kill(victim, signal.SIGKILL)
                return rows_at_kill.append(rows)
            time.sleep(0.005)

    threading.Thread(target=kill_after_some_rows, daemon=True).start()
    assert cli("entropy", "in", "--scheduler", client.scheduler.address, "-o", "t.csv")[0] == 0
    assert rows_at_kill[0] < 120
    tg.measure_files("in", output="local.csv")
    assert Path("t.csv").read_bytes() == Path("local.csv").read_bytes()


def test_one_exact_computation_is_split(client, cli, tmp_path):
    def tasks_done():
        return client.run(lambda dask_worker: dask_worker.state.executed_count)

    client.wait_for_workers(2, timeout=60)
    before, smooth = tasks_done(), tg.mix2d(150, 0.5, rng=0)
    for image, name in [
        (smooth, "distribution"),
        (smooth, "sample"),
        (data.grass()[:200], "distribution"),
    ]:
        assert tg.measure(image, name, error=0, executor=client) == tg.measure(image, name, error=0)
    assert all(count > before[worker] for worker, count in tasks_done().items())
    np.save(tmp_path / "a", smooth)
    out = cli("entropy", tmp_path, "--split", "--scheduler", client.scheduler.address)[1]
    assert repr(tg.distribution_entropy(smooth)) in out


def test_a_file_that_kills_every_worker_it_meets_costs_only_its_row(client, tmp_path):
    for name in ("a", "b-crash"):
        np.save(tmp_path / name, tg.mix2d(20, 0.5, rng=0))
    rows = rows_with_crashes(tmp_path, client)
    assert [row["status"] for row in rows] == ["ok", "unreadable"]


def test_workers_of_another_version_are_refused_before_any_row(client, cli, tmp_path, request):
    def set_version(version):
        import texgauge

        texgauge.__version__ = version

    np.save(tmp_path / "a", tg.mix2d(20, 0.5, rng=0))
    (table := tmp_path / "t.csv").write_text("earlier")
    client.wait_for_workers(2, timeout=60)
    request.addfinalizer(lambda: client.run(set_version, tg.__version__))
    client.run(set_version, "0.0.1", workers=[min(client.nthreads())])
    address = client.scheduler.address
    status, _, err = cli("entropy", tmp_path, "--scheduler", address, "-o", table, "--overwrite")
    assert (status, "version 0.0.1" in err) == (2, True)
    with pytest.raises(ValueError, match=r"version 0\.0\.1"):
        tg.measure_files(tmp_path, output=table, overwrite=True, executor=client)
    assert table.read_text() == "earlier"
