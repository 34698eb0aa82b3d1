"""Reads what tests/guest/receiver has printed."""
import base64

from harness import guests, pyroscope

SCRIPT = guests.SCRIPTS / "receiver"


def pushes(text):
    """Each is held to Pyroscope's API and limits."""
    requests = [line.split(" ") for line in text.splitlines()]
    assert {method for method, _ in requests} == {"/Push"}
    return [pyroscope.judge(base64.b64decode(body), None) for _, body in requests]
