"""A fail-over from the command line."""

from rig import wait_for


def test_a_fail_over(ctl, new_node, new_follower):
    leader = new_node(durable=True, durability="sync")
    follower = new_follower(leader, "--follow-as", "second")
    both = f"{follower.url},{leader.url}"
    ctl("put", "t", "[1]", "--dtype", "int32", SCATTERD_URL=both)
    wait_for(lambda: ctl.json("-u", leader.url, "info")["followers"])
    assert ctl.json("-u", leader.url, "standby", "second")["standby"]["name"] == "second"
    wait_for(lambda: ctl.json("-u", both, "info")["standby"]["state"] == "ready")
    lines = [line.split() for line in ctl("-u", follower.url, "info").out.splitlines()]
    assert ["role", "follower"] in lines and ["term", "1"] in lines
    assert {"position", "lag_bytes", "lag_seconds"} <= {line[0] for line in lines}

    leader.kill()
    assert ctl.json("-u", both, "get", "t")["data"] == [1]
    assert "FOLLOWER promote" in ctl("-u", both, "rm", "t", status=4).err
    assert "one daemon" in ctl("-u", both, "promote", status=2).err
    assert ctl("-u", follower.url, "-q", "promote").out == ""
    assert ctl.json("-u", follower.url, "promote")["term"] == 2
    ctl("-u", both, "rm", "t")


def test_dismissing_a_standby(ctl, new_node, new_follower):
    leader = new_node(durable=True, durability="sync")
    new_follower(leader, standby="second").kill()
    store = ctl.json("-u", leader.url, "info")["store"]
    for words in [], ["second", "--none"]:
        assert "either" in ctl("-u", leader.url, "standby", *words, status=2).err
    said = ctl.json("-u", leader.url, "standby", "--none", "--discarded")
    assert (said["standby"], said["store"]) == (None, store)
