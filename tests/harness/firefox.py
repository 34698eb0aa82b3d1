"""Headless Firefox, driven by its own protocol, Marionette, as Debian has no geckodriver."""
import contextlib
import json
import os
import socket
import subprocess

from harness import programs
from harness.targets import wait_until


class Firefox:
    def __init__(self, stream):
        self.stream = stream
        self.receive()
        self.call("NewSession")
        self.call("SetWindowRect", width=1280, height=900)

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert error is None, error
        return result.get("value")

    def open(self, path, address=""):
        self.call("Navigate", url="about:blank")
        self.call("Navigate", url=path.as_uri() + address)

    def run(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])


@contextlib.contextmanager
def firefox(folder):
    """Its own requests, for updates and the like, are kept off the network."""
    port = programs.free_port()
    settings = {"marionette.port": port, "network.dns.disabled": True, "network.proxy.type": 0,
                "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False}
    folder.mkdir()
    (folder / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(value)});\n'
                                            for name, value in settings.items()))
    with subprocess.Popen(["firefox-esr", "--headless", "--marionette", "--offline", "--no-remote",
                           "--profile", folder],
                          env={"PATH": os.environ["PATH"], "HOME": str(folder)}, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: programs.is_listening(port), "Firefox listens")
            with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
