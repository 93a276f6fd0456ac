"""Kills, Ctrl-C, full disks and other programs: the same command ends with an unbroken run's rows."""

import random
import signal
import sqlite3
import sys
import time
from contextlib import closing
from threading import Timer
from types import SimpleNamespace

import pytest

from jobs.helpers import job, layer, make_raster, refusal, rows, sql, start, wait_for
from rs_caption.jobs.request import Request
from rs_caption.jobs.run import run
from rs_caption.layer import database
from rs_caption.layer.store import set_correction

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def finish(process):
    errors = process.communicate(timeout=120)[1]
    assert "Traceback" not in errors
    return process.returncode, errors


def test_twenty_kills_lose_nothing(archive, unbroken, tmp_path):
    chance = random.Random(1)
    outputs = [tmp_path / "0.gpkg"]
    start_up_s, kills = 0.0, 0
    while kills < 20:
        began = time.monotonic()
        process = start(archive, "-o", outputs[-1])
        if kills % 4 == 1:  # while it plans, or makes the file
            time.sleep(chance.uniform(0.6, 1) * start_up_s)
        else:
            wait_for(process, chance.choice(["start", "block"]) if kills else "start")
            start_up_s = start_up_s or time.monotonic() - began
            time.sleep(chance.uniform(0, 0.1))
        process.kill()
        kills += finish(process)[0] != 0
        done = rows(outputs[-1]) if outputs[-1].exists() else []
        assert all(row in unbroken for row in done)
        if len(done) == len(unbroken):
            outputs.append(tmp_path / f"{len(outputs)}.gpkg")
    for path in outputs:
        job(archive, "-o", path)
        assert rows(path) == unbroken
        assert sql(path, "PRAGMA integrity_check") == [("ok",)]
        assert sql(path, "SELECT count(*) FROM rtree_captions_geom") == [(len(unbroken),)]
    assert set(tmp_path.iterdir()) == set(outputs)


@posix_only
def test_ctrl_c_keeps_what_is_done(archive, unbroken, out):
    process = start(archive, "-o", out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(process, "block")
    process.send_signal(signal.SIGINT)
    status, errors = finish(process)
    assert status == 130 and "same command" in errors
    kept = len(layer(out))
    assert 0 < kept < len(unbroken)
    assert job(archive, "-o", out)["captioned"] == len(unbroken) - kept and rows(out) == unbroken


@posix_only
@pytest.mark.parametrize("room", [20_000, 300_000], ids=["at the start", "midway"])
def test_a_full_disk_gets_one_line_and_loses_nothing(archive, unbroken, out, room):
    import resource

    process = start(
        archive, "-o", out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    status, errors = finish(process)
    assert status == 1 and "space" in errors.splitlines()[-1]
    assert 0 < len(layer(out)) < len(unbroken) if room > 100_000 else not out.exists()
    job(archive, "-o", out)
    assert rows(out) == unbroken


def test_a_second_job_is_refused_and_a_correction_gets_through(archive, unbroken, out):
    messages = []

    def interfere(event):
        if event["event"] == "block" and not messages:
            messages.append(finish(start(archive, "-o", out)))
            set_correction(out, sql(out, "SELECT tile_id FROM captions")[0][0], "Mine.")

    run(Request([archive], out), interfere)
    assert messages[0][0] == 1 and "Another job is writing" in messages[0][1]
    assert rows(out, ["correction"]) == [
        {k: v for k, v in row.items() if k != "correction"} for row in unbroken
    ]
    assert layer(out).correction[0] == "Mine."


def test_a_viewer_without_locks_as_qgis_is_goes_on_reading(raster, out, tmp_path):
    job(raster, "-o", out)
    counts = []
    with closing(sqlite3.connect(f"{out.as_uri()}?mode=ro&nolock=1", uri=True)) as viewer:
        request = Request([make_raster(tmp_path / "more.tif", at=(5, 0))], out)
        run(request, lambda event: counts.extend(viewer.execute("SELECT count(*) FROM captions")))
    assert counts == [(2,), (3,), (3,)]


def test_an_output_that_is_being_edited_is_waited_for_or_refused(raster, out, tmp_path, monkeypatch):
    job(raster, "-o", out)
    more = make_raster(tmp_path / "more.tif", at=(5, 0))
    with closing(sqlite3.connect(out, isolation_level=None, check_same_thread=False)) as editor:
        editor.execute("BEGIN IMMEDIATE")
        editor.execute("DELETE FROM captions WHERE fid = 1")
        with monkeypatch.context() as patch:
            patch.setattr(database, "PATIENCE_S", 0)
            assert "locked by another program" in refusal("caption", more, "-o", out)
        Timer(2, editor.commit).start()
        job(more, "-o", out)
    assert sql(out, "SELECT fid FROM captions ORDER BY fid") == [(2,), (3,)]


@pytest.mark.parametrize(
    ("kind", "options", "mode"),
    [("ext4", "rw", "wal"), ("cifs", "rw", "delete"), ("NTFS", "rw,remote", "delete")],
)
def test_wal_is_used_on_local_disks_only_and_never_left_on(raster, out, monkeypatch, kind, options, mode):
    disk = SimpleNamespace(mountpoint=str(out.parent.resolve()), fstype=kind, opts=options)
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [disk])
    modes = []
    for recaption in (False, True):  # a new file, and then a finished one
        request = Request([raster], out, recaption=recaption)
        run(request, lambda event: modes.extend(sql(out, "PRAGMA journal_mode")[0]))
    assert modes == [mode, mode, "delete"] * 2
