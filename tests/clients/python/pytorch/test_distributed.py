"""Two ranks train through our DistributedDataParallel as they do through torch's."""

import os
import subprocess
import sys
from pathlib import Path

from rig import ROOT


def test_two_ranks(shard_urls, tmp_path, cleanup):
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "tests/clients")])
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": path}
    ranks = []
    for rank in "01":
        command = sys.executable, Path(__file__).with_name("ranks.py"), rank, tmp_path, *shard_urls
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        ranks.append(cleanup.enter_context(process))
        cleanup.callback(process.kill)
    assert [rank.communicate()[0].endswith("agreed\n") for rank in ranks] == [True, True]
