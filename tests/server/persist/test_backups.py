"""Exports as backups."""

import shutil
import subprocess
import threading

import numpy as np
from driver import MIB, SCATTERD, adding, wait_for

from support.daemon import clean_environment


def test_an_export_under_load_restores_one_moment(daemon, tmp_path):
    def scatterctl(*words):
        environment = clean_environment() | {"SCATTERD_URL": daemon.url}
        subprocess.run([SCATTERD.with_name("scatterctl"), *words], env=environment, check=True)

    def write():
        while not done.is_set():
            for name in "ab":
                daemon.ask("POST /v1/ops/ScatterNd", adding(name, range(0, 4096, 64)))

    daemon.start()
    for name in "ab":
        daemon.fill(name, [4096, 1024])
    done, writer = threading.Event(), threading.Thread(target=write)
    writer.start()
    try:
        wait_for(lambda: daemon.metric("kernels_total") > 10)
        scatterctl("export", tmp_path / "backup.safetensors")
    finally:
        done.set()
        writer.join()
    daemon.end()
    shutil.rmtree(daemon.folder)
    daemon.start()
    scatterctl("import", tmp_path / "backup.safetensors")
    daemon.restart()
    (a,), (b,) = (np.unique(daemon.array(name)[::64]) for name in "ab")
    assert b >= 5 and a - b in (0, 1)


def test_an_export_outlasts_an_upload_and_a_cut_copy_of_it_is_refused(daemon, tmp_path):
    daemon.start("--max-memory", "64M")
    daemon.fill("t", [10 * MIB], 1)
    scatterctl = [SCATTERD.with_name("scatterctl"), "--url", daemon.url]
    with subprocess.Popen([*scatterctl, "export", "-"], stdout=subprocess.PIPE) as export:
        start = export.stdout.read(100)
        daemon.ask("DELETE /v1/tensors/t")
        daemon.fill("unrelated", [10 * MIB], 2)
        whole = start + export.stdout.read()
    assert export.returncode == 0 and whole.endswith(np.ones(10 * MIB, "int32").tobytes())
    (tmp_path / "cut").write_bytes(whole[:-MIB])
    restore = subprocess.run([*scatterctl, "import", tmp_path / "cut"], capture_output=True)
    assert restore.returncode == 2 and b"cut short" in restore.stderr
    daemon.ask("GET /v1/tensors/t", status=404)
