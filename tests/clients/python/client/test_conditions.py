"""A condition is obeyed or refused, wherever its ETag came from."""

import pytest
from rig import assert_same, refused

CALLS = {
    "put": lambda c, etag: c.put("x", [9], if_match=etag),
    "fill": lambda c, etag: c.fill("x", 1, if_match=etag),
    "get": lambda c, etag: c.get("x", if_match=etag),
    "read": lambda c, etag: c.read("x", 0, 1, if_match=etag),
    "read nothing": lambda c, etag: c.read("x", 0, 0, if_match=etag),
    "read_rows": lambda c, etag: c.read_rows("x", if_match=etag),
    "write_rows": lambda c, etag: c.write_rows("x", 0, [9], if_match=etag),
    "patch": lambda c, etag: c.patch("x", 0, b"\t", if_match=etag),
    "resize": lambda c, etag: c.resize("x", 2, if_match=etag),
    "rename": lambda c, etag: c.rename("x", "y", if_match=etag),
    "delete": lambda c, etag: c.delete("x", if_match=etag),
    "run": lambda c, etag: c.scatter("x", 0, [0], 9, inplace=True, if_match=etag),
    "execute": lambda c, etag: c.plan("Gather", "x", [0], dim=0).execute(if_match=etag),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
def test_a_listed_handle_has_its_etag(client, call):
    client.put("x", [1])
    [stale] = client.tensors()
    fresh = client.put("x", [2])
    with refused("ETag", status=412):
        call(client, stale.etag)
    [listed] = client.tensors()
    assert listed.etag == fresh.etag
    call(client, listed.etag)


@every_call
def test_a_condition_on_a_queued_result_is_refused(client, call):
    with client.stream() as stream:
        queued = client.scatter(client.put("x", [1]), 0, [0], 2, inplace=True, stream=stream)
    with refused("ETag is unknown", field="If-Match"):
        call(client, queued.etag)
    with refused("ETag is unknown", field="If-None-Match"):
        client.scatter("x", 0, [0], 9, inplace=True, if_none_match=queued.etag)
    assert_same(client.get("x"), [2])


def test_a_plan_takes_no_condition(client):
    x = client.put("x", [1])
    with refused("if_match", status=400):
        client.plan("Gather", x, [0], dim=0, if_match=x.etag)
