"""Scoped tokens, by every route and every kind of operand."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

TENSOR = {"dtype": "int32", "data": [1, 2]}


def gather(name, **fields):
    return {"self": name, "dim": 0, "index": [0]} | fields


def add_one(name, **fields):
    return gather(name, src=1, reduce="add", inplace=True) | fields


def infer(name):
    index = {"name": "index", "datatype": "INT64", "shape": [1], "data": [0]}
    return {"inputs": [index], "parameters": {"self": name, "dim": 0}}


def state_of(team):
    names = [each["name"] for each in team.expect(200, "root", "GET /v1/tensors").json["tensors"]]
    return {name: team.ask("root", f"GET /v1/tensors/{name}").headers["ETag"] for name in names}


def values_of(team, name):
    return team.expect(200, "root", f"GET /v1/tensors/{name}?format=values").json["data"]


# Each route is in one of these groups, or has a test of its own below.

# Whether it writes, and the queries and bodies that make it use a given name.
BY_NAME = {
    "GET /v1/tensors/{name}": (False, lambda _: [("", None), ("?format=meta", None)]),
    "PUT /v1/tensors/{name}": (True, lambda _: [("", TENSOR), ("?ttl=60", TENSOR)]),
    "PATCH /v1/tensors/{name}": (True, lambda _: [("", bytes(4)), ("?row=0", TENSOR)]),
    "DELETE /v1/tensors/{name}": (True, lambda _: [("", None)]),
    "POST /v1/tensors/{name}/resize": (True, lambda _: [("", {"rows": 3})]),
    "POST /v1/tensors/{name}/rename": (True, lambda _: [("", {"to": "a.new"})]),
    "POST /v1/ops/{op}": (False, lambda name: [("", gather(name))]),
    "POST /v1/ops/{op}/workspace-size": (False, lambda name: [("", gather(name))]),
    "POST /v1/batch": (False, lambda name: [("", {"calls": [gather(name, op="Gather")]})]),
    "POST /v2/models/{op}/infer": (False, lambda name: [("", infer(name))]),
    "POST /v2/models/{op}/versions/{version}/infer": (False, lambda name: [("", infer(name))]),
}
BY_ID = [
    *("GET /v1/executors/{id}", "POST /v1/executors/{id}/execute", "DELETE /v1/executors/{id}"),
    *("GET /v1/streams/{id}", "POST /v1/streams/{id}/synchronize", "DELETE /v1/streams/{id}"),
]
PUBLIC = ["GET /", "GET /healthz", "GET /readyz", "GET /v2/health/live", "GET /v2/health/ready"]
NAMELESS = [
    *("GET /v1", "GET /metrics", "GET /v1/openapi.json", "GET /v1/ops", "GET /v1/ops/{op}"),
    *("POST /v1/streams", "GET /v2", "POST /v2/repository/index", "GET /v2/models/stats"),
    *(
        f"GET /v2/models/{{op}}{version}{part}"
        for version in ("", "/versions/{version}")
        for part in ("", "/ready", "/config", "/stats")
    ),
]
ON_THEIR_OWN = [
    *("GET /v1/tensors", "GET /v1/export", "POST /v1/import"),
    *("POST /v1/tensors", "POST /v1/snapshot"),
    *("PUT /v1/standby", "POST /v1/promote", "POST /v1/log", "GET /v1/log/files/{name}"),
]


def line_of(route, name="a.x", id="0"):
    return route.format(name=name, id=id, op="Gather", version=1)


def test_every_route_is_covered_and_needs_a_token(team):
    """Another test holds the OpenAPI document to the route table."""
    paths = team.start().expect(200, "root", "GET /v1/openapi.json").json["paths"]
    routes = [f"{m.upper()} {path}" for path in paths for m in paths[path] if m != "parameters"]
    assert sorted(routes) == sorted([*BY_NAME, *BY_ID, *PUBLIC, *NAMELESS, *ON_THEIR_OWN])
    for route in routes:
        for who in (None, "nobody", "an", "anne"):
            team.expect(200 if route in PUBLIC else 401, who, line_of(route))


def test_routes_that_take_a_name(team):
    team.start().put("a.x", "b.x", "a", "A.x")
    for route, (writes, requests) in BY_NAME.items():
        before = state_of(team)
        refused = [("ann", name) for name in ("b.x", "b.missing", "a", "A.x")]
        refused += [("reader", "a.x"), ("reader", "a.missing"), ("viewer", "b.x")] * writes
        for who, name in refused:
            for query, body in requests(name):
                reply = team.expect(403, who, line_of(route, name) + query, body)
                assert "ETag" not in reply.headers
        assert state_of(team) == before

        for who in ["ann", "all", "root"] + ["reader", "viewer"] * (not writes):
            for query, body in requests("a.x"):
                assert team.ask(who, line_of(route) + query, body).status < 300, (route, who)
                team.put("a.x")


def test_a_refusal_tells_nothing_of_the_tensor(team):
    def answers():
        return [
            team.expect(403, "ann", line, body, **headers).body
            for line, body in [
                ("HEAD /v1/tensors/b.x", None),
                ("GET /v1/tensors/%62.x?rows=7:9", None),
                ("PUT /v1/tensors/b.x", b"nonsense"),
                ("PATCH /v1/tensors/b.x?row=9", TENSOR),
                ("POST /v1/ops/Gather", gather("b.x", dim=7)),
                ("POST /v1/ops/Gather", gather("a.missing", out="b.x")),
                ("POST /v1/tensors/a.x/rename", {"to": "b.x"}),
            ]
            for headers in ({}, {"If_Match": '"0"'}, {"If_None_Match": "*"})
        ]

    team.start().put("a.x")
    without = answers()
    team.put("b.x")
    assert answers() == without


def test_a_refusal_renews_nothing(team):
    team.start().put("b.x", query="?ttl=0.3")

    def has_expired():
        team.expect(403, "ann", "GET /v1/tensors/b.x?format=meta")
        team.expect(403, "ann", "POST /v1/ops/Gather/workspace-size", gather("b.x"))
        return not team.ask("root", "GET /v1/tensors").json["tensors"]

    team.wait_for(has_expired)


def ways_to_call(team, who, op, fields):
    """The status of a call by each way that there is to make it."""
    stream = team.expect(201, who, "POST /v1/streams").json["stream"]
    yield team.ask(who, f"POST /v1/ops/{op}", fields).status
    if "workspace" not in fields:
        yield team.ask(who, f"POST /v1/ops/{op}/workspace-size", fields).status
        yield team.ask(who, f"POST /v1/ops/{op}", fields | {"stream": stream}).status
    if not any(isinstance(value, dict) for value in fields.values()):
        request = {"parameters": fields | {"idempotency_key": stream}}
        yield team.ask(who, f"POST /v2/models/{op}/infer", request).status


def test_every_operand_of_every_operator(team):
    """Most of these calls make no sense, but access is judged before sense."""
    team.start().put("a.x", "b.x")
    for op in team.expect(200, "root", "GET /v1/ops").json["ops"]:
        inputs = [each["name"] for each in op["inputs"]]
        own = dict.fromkeys(inputs, "a.x")
        own |= {each["name"]: 0 for each in op["attributes"] if each["required"]}
        writes = any(each.get("written") for each in op["inputs"])

        def statuses(who, op=op, own=own, **fields):
            return set(ways_to_call(team, who, op["name"], own | fields))

        assert 403 not in statuses("ann")
        assert statuses("reader") == {403} if writes else 403 not in statuses("reader")
        for field in [*inputs, "workspace"] + ["out"] * (not writes):
            for operand in ("b.x", "b.missing", {"tensor": "b.x", "shape": [1]}):
                assert statuses("ann", **{field: operand}) == {403}, (op["name"], field, operand)
        for fields in ({"out": "a.y"}, {"out": {"tensor": "a.x"}}, {"workspace": "a.y"}):
            assert statuses("reader", **fields) == {403}, (op["name"], fields)
        if op["inplace"]:
            assert statuses("reader", inplace=True) == {403}
    assert values_of(team, "b.x") == [1, 2]


def test_the_workspace_of_phase_two_and_of_a_stream(team):
    team.start().put("a.x", "a.room", "b.x")
    stream = team.expect(201, "ann", "POST /v1/streams").json["stream"]
    call = add_one("a.x", repeatable=True)
    executor = team.expect(201, "ann", "POST /v1/ops/Scatter/workspace-size", call).json["executor"]
    for launch in ({"workspace": "b.x"}, {"workspace": "b.missing", "stream": stream}):
        team.expect(403, "ann", f"POST /v1/executors/{executor}/execute", launch)
        team.expect(403, "ann", "POST /v1/ops/Scatter", add_one("a.x", **launch))
    plan = team.expect(201, "reader", "POST /v1/ops/Gather/workspace-size", gather("a.x")).json
    line = f"POST /v1/executors/{plan['executor']}/execute"
    team.expect(403, "reader", line, {"workspace": "a.room"})
    team.expect(200, "reader", line)
    assert values_of(team, "a.x") == [1, 2]


def test_executors_and_streams_belong_to_their_token(team):
    def make(kind):
        if kind == "streams":
            return team.expect(201, "ann", "POST /v1/streams").json["stream"]
        plan = team.expect(201, "ann", "POST /v1/ops/Gather/workspace-size", gather("a.x"))
        return plan.json["executor"]

    team.start().put("a.x")
    for route in BY_ID:
        for allowed in ("ann", "root"):
            line = line_of(route, id=make(route.split("/")[2]))
            for who in ("twin", "bob", "all"):
                team.expect(403, who, line)
            assert team.ask(allowed, line).status < 300

    stream, executor = make("streams"), make("executors")
    team.expect(403, "twin", "POST /v1/ops/Scatter", add_one("a.x", stream=stream))
    own = team.expect(201, "twin", "POST /v1/ops/Scatter/workspace-size", add_one("a.x")).json
    team.expect(403, "twin", f"POST /v1/executors/{own['executor']}/execute", {"stream": stream})
    for status, who in ((200, "ann"), (409, "ann"), (403, "twin")):
        team.expect(status, who, f"POST /v1/executors/{executor}/execute")
    assert values_of(team, "a.x") == [1, 2]


def test_other_routes_name_no_tensor(team):
    team.start().put("b.hidden")
    team.expect(200, "bob", "POST /v1/ops/Gather", gather("b.hidden"))
    for route in NAMELESS:
        reply = team.ask("reader", line_of(route))
        assert reply.status < 300
        assert b"b.hidden" not in reply.body
    rights = {"name": "reader", "access": "read", "prefix": "a.", "whole_word": False}
    assert team.ask("reader", "GET /v1").json["token"] == rights


@pytest.mark.parametrize(
    ("prefix", "names"),
    [("", ["a.1", "a.2"]), ("a", ["a.1", "a.2"]), ("a.2", ["a.2"]), ("b.", []), ("ab", [])],
)
def test_listing_and_exporting(team, prefix, names):
    team.start().put("A", "a", "a.1", "a.2", "ab", "b.1")
    listed, after = [], ""
    while after is not None:
        page = team.ask("reader", f"GET /v1/tensors?prefix={prefix}&limit=1&after={after}").json
        listed += [each["name"] for each in page["tensors"]]
        after = page["next"]
    assert listed == names
    assert team.ask("reader", "GET /v1/tensors?after=a.2").json == {"tensors": [], "next": None}

    file = team.expect(200 if names else 404, "reader", f"GET /v1/export?prefix={prefix}").body
    header = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")]) if names else {}
    assert sorted(header.keys() - {"__metadata__"}) == names


def test_an_import_needs_the_right_to_write_every_name(team):
    team.start().put("a.x", "b.x")
    both, before = team.expect(200, "root", "GET /v1/export").body, state_of(team)
    for who, prefix in ("ann", ""), ("ann", "b."), ("reader", "a."), ("viewer", ""):
        team.expect(403, who, f"POST /v1/import?prefix={prefix}", both)
    assert state_of(team) == before
    team.expect(200, "ann", "POST /v1/import?prefix=a.", both)
    assert state_of(team).keys() - before.keys() == {"a.a.x", "a.b.x"}


OF_TEAM1 = ["team1", "team1-x", "team1.users", "team1_y"]
OF_OTHERS = ["team10", "team10.users", "team19", "team1A", "team1s.x"]


def start_with_neighbours(team):
    with team.access_file.open("a") as file:
        file.write("one secret-of-one write team1\nstar secret-of-star write team1*\n")
    team.start().put("team", "team2", *OF_TEAM1, *OF_OTHERS)


def test_a_prefix_is_a_whole_word_unless_it_has_a_star(team):
    start_with_neighbours(team)
    stream = team.expect(201, "one", "POST /v1/streams").json["stream"]
    for name in OF_TEAM1 + OF_OTHERS:
        own = name in OF_TEAM1
        team.expect(200, "star", f"GET /v1/tensors/{name}")
        team.expect(200 if own else 403, "one", f"GET /v1/tensors/{name}")
        team.expect(200 if own else 403, "one", "POST /v1/ops/Gather", gather(name))
        team.expect(
            202 if own else 403, "one", "POST /v1/ops/Scatter", add_one(name, stream=stream)
        )
    team.expect(403, "one", "POST /v1/tensors/team1/rename", {"to": "team11"})
    team.expect(403, "star", "GET /v1/tensors/team2")
    picked = team.expect(201, "one", "POST /v1/tensors", TENSOR).json["name"]
    team.expect(200, "one", f"GET /v1/tensors/{picked}")
    assert team.expect(200, "one", "GET /v1").json["token"]["whole_word"]


@pytest.mark.parametrize("prefix", ["", "team", "team1", "team1.", "team10"])
def test_listings_and_exports_keep_to_the_whole_word(team, prefix):
    start_with_neighbours(team)
    for who, reached in (("one", OF_TEAM1), ("star", OF_TEAM1 + OF_OTHERS)):
        expected = sorted(name for name in reached if name.startswith(prefix))
        page = team.expect(200, who, f"GET /v1/tensors?prefix={prefix}").json
        assert [each["name"] for each in page["tensors"]] == expected
        file = team.ask(who, f"GET /v1/export?prefix={prefix}").body
        assert [
            name for name in sorted(OF_TEAM1 + OF_OTHERS) if f'"{name}":'.encode() in file
        ] == expected


def test_a_picked_name_has_the_prefix(team):
    with team.access_file.open("a") as file:
        file.write(f"long secret-of-long write {'l' * 112}*\n")
        file.write(f"longer secret-of-longer write {'l' * 112}\n")
    team.start()
    for who, prefix, length in (("ann", "a.", 34), ("long", "l" * 112, 128), ("root", "", 32)):
        reply = team.expect(201, who, "POST /v1/tensors", TENSOR)
        assert (reply.json["name"][: len(prefix)], len(reply.json["name"])) == (prefix, length)
        team.expect(200, who, f"GET {reply.headers['Location']}")
    team.expect(400, "longer", "POST /v1/tensors", TENSOR)
    for who in ("reader", "viewer"):
        team.expect(403, who, "POST /v1/tensors", TENSOR)


def test_a_snapshot_needs_to_write_everything(team):
    team.start("--data-dir", team.folder / "data")
    for status, who in ((403, "ann"), (403, "viewer"), (200, "all"), (200, "root")):
        team.expect(status, who, "POST /v1/snapshot")


def test_keys_belong_to_their_token_through_a_restart(team):
    def replayed(*names):
        replies = [
            team.expect(200, who, "POST /v1/ops/Scatter", add_one("a.x"), Idempotency_Key="k")
            for who in names
        ]
        return ["Idempotent-Replayed" in reply.headers for reply in replies]

    flags = ("--data-dir", team.folder / "data")
    team.start(*flags).put("a.x")
    assert replayed("ann", "root", "ann", "root") == [False, False, True, True]
    team.expect(403, "bob", "POST /v1/ops/Scatter", add_one("a.x"), Idempotency_Key="k")
    team.end(signal.SIGKILL)

    lines = team.access_file.read_text().replace("secret-of-ann", "secret-of-ann-again")
    team.access_file.write_text("\n".join(reversed(lines.splitlines())))
    team.start(*flags)
    assert replayed("ann-again", "root", "twin", "twin") == [True, True, False, True]
    assert values_of(team, "a.x") == [4, 2]


CLEAN = "# The team\nann secret-of-ann write a.\n\nJosé secret-of-#1 read\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\t \t").replace("\n", " \t\n  ").encode(),
        CLEAN.replace(" ", "\xa0").replace("José", "\ufeffJosé").encode(),
        CLEAN.replace("a.", "a.# hers").replace("read", "READ # all of it").encode(),
    ],
)
def test_an_access_file_may_come_from_any_editor(team, saved):
    team.access_file.write_bytes(saved)
    team.tokens = team.tokens[:2]
    team.start()
    assert [team.ask(who, "GET /v1").json["token"] for who in ("ann", "#1")] == [
        {"name": "ann", "access": "write", "prefix": "a.", "whole_word": False},
        {"name": "José", "access": "read", "prefix": "", "whole_word": False},
    ]
    team.expect(401, "root", "GET /v1")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sesame", "too few"),
        ("cat sesame", "too few"),
        ("cat sesame write a. b.", "too many"),
        ("cat read sesame", "read or write"),
        ("cat sesame admin", "read or write"),
        ("cat sesame read a*.b", "no wildcard"),
        ("cat sesame read *", "leave it out"),
        (f"cat sesame read {'a' * 129}", "the prefix"),
        (f"{'sesame' * 11} cat read", "the name has 66 bytes"),
        ("cat sesamé read", "ASCII"),
        ("ann sesame read", "name is the same as on line 2"),
        ("cat secret-of-ann read", "token is the same as on line 2"),
        ("cat secret-of-root read", "--token-file"),
    ],
)
def test_a_wrong_line_stops_the_start(team, line, cause):
    team.access_file.write_bytes((CLEAN + line).replace("\n", "\r\n").encode())
    assert not team.spawn()
    assert team.process.wait() == 1
    assert f"{team.access_file}: line 5: " in team.log()
    assert cause in team.log()
    assert "sesam" not in team.log()
    assert "secret" not in team.log()


def test_a_file_without_tokens_lets_nobody_in(team):
    team.access_file.write_text("# nobody yet\n")
    team.tokens = team.tokens[:2]
    for who in (None, "ann"):
        team.start().expect(401, who, "GET /v1")
        assert team.end() == 0


def test_sighup_reads_both_files_again(team):
    team.start().put("a.x")
    call = add_one("a.x", repeatable=True)
    executor = team.expect(201, "ann", "POST /v1/ops/Scatter/workspace-size", call).json["executor"]
    run = f"POST /v1/executors/{executor}/execute"

    with team.connect() as kept:

        def status_of_bob():
            kept.request("GET", "/v1", headers={"Authorization": "Bearer secret-of-bob"})
            with kept.getresponse() as reply:
                reply.read()
                return reply.status

        assert status_of_bob() == 200
        team.access_file.write_text("ann secret-of-new write a.\n")
        team.token_file.write_text("secret-of-boss")
        assert "tokens read again: 2" in team.reload()
        assert status_of_bob() == 401
    for status, who in ((401, "ann"), (401, "root"), (200, "new"), (200, "boss")):
        team.expect(status, who, run)

    for narrower in ("read a.", "write a.y"):
        team.access_file.write_text(f"ann secret-of-new {narrower}\n")
        team.reload()
        team.expect(403, "new", run)


def test_sighup_keeps_the_old_tokens_if_the_new_are_wrong(team):
    def expect_kept(cause):
        assert cause in team.reload()
        for status, who in ((200, "ann"), (200, "root"), (401, "new")):
            team.expect(status, who, "GET /v1")

    team.start()
    team.access_file.write_text("new secret-of-new read\nwrong\n")
    expect_kept("line 2")
    team.access_file.write_text("new secret-of-new read\n")
    team.token_file.write_text("")
    expect_kept("0 characters")
    team.token_file.write_text("secret-of-new")
    team.access_file.unlink()
    expect_kept("cannot read")
    os.mkfifo(team.access_file)
    expect_kept("not a regular file")


def test_sighup_disturbs_no_request(team):
    def call(_):
        team.expect(200, "ann", "POST /v1/ops/Scatter", add_one("a.x"))

    team.start().put("a.x")
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(call, each) for each in range(400)]
        while not calls[-1].done():
            team.process.send_signal(signal.SIGHUP)
            time.sleep(0.002)
    assert [each.result() for each in calls] == [None] * 400
    assert values_of(team, "a.x") == [401, 2]
