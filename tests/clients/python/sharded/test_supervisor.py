"""What a Ray cluster on one machine cannot show."""

import pytest
from rig import refused

from scatterd._supervisor import Settings, Supervisor, match_shards


@pytest.mark.parametrize(
    ("found", "shards"),
    [
        ([[], [], []], [0, 1, 2]),
        ([[2], [0], [1]], [2, 0, 1]),
        ([[], [0], [1]], [2, 0, 1]),
        ([[0, 1, 2]] * 3, [0, 1, 2]),
        ([[0, 1], [0]], [1, 0]),
    ],
)
def test_a_node_gets_the_shard_whose_snapshots_it_has(found, shards):
    assert match_shards(found) == shards


def test_a_public_address_is_refused_before_anything_starts(tmp_path):
    settings = Settings("absent", [], "token", temporary=False)
    supervisor = Supervisor(settings, str(tmp_path), "2000::1", 1)
    with refused("public address"):
        supervisor.status(patient=False)
    assert supervisor.stop(0) is None
