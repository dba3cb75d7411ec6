"""What test_schemathesis.py adds to Schemathesis's own checks."""

import re

import schemathesis

MAX_MEMORY = 256 << 20


@schemathesis.check
def no_server_error(_context, response, _case):
    """Any 5xx fails, but for the 507 that is due to a tensor larger than the whole budget."""
    if response.status_code == 507:
        needed = re.search(r"(\d+) bytes", response.json()["error"])
        assert needed and int(needed[1]) > MAX_MEMORY, response.text
    else:
        assert response.status_code < 500, response.text
