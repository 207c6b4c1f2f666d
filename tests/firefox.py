"""The system's Firefox, which Playwright cannot drive, over WebDriver BiDi."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest
from websockets.sync.client import connect

from tests.servers import wait_for

_PREFERENCES = 'user_pref("network.dns.disabled", true);\n'  # It then reaches nothing but the test's server.


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self.faults = []
        """The page's uncaught errors."""
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": (id := next(self._ids)), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(60))).get("id") != id:
            if message["params"]["type"] == "javascript" and message["params"]["level"] == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def command(self, method, **params):
        return self._send(method, context=self._context, **params)

    def evaluate(self, expression):
        """A plain value, or the reference of an element."""
        target = {"context": self._context}
        reply = self._send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert reply["type"] == "success", reply
        found = reply["result"]
        return {"sharedId": found["sharedId"]} if found["type"] == "node" else found.get("value")

    def element(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)})")

    def wait_for_text(self, selector, text):
        shown = f"document.querySelector({json.dumps(selector)})?.textContent ?? ''"
        wait_for(lambda: text in self.evaluate(shown))

    def click(self, selector):
        """In the middle of an element."""
        origin = {"type": "element", "element": self.element(selector)}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        actions = [move, *({"type": half, "button": 0} for half in ("pointerDown", "pointerUp"))]
        self.command("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def type(self, text):
        actions = [{"type": half, "value": key} for key in text for half in ("keyDown", "keyUp")]
        self.command("input.performActions", actions=[{"type": "key", "id": "keys", "actions": actions}])


@contextmanager
def firefox_tab(profile):
    path = next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)
    if path is None:
        pytest.skip("there is no Firefox on PATH")
    (profile / "user.js").write_text(_PREFERENCES)
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            notice = profile / "WebDriverBiDiServer.json"
            port = json.loads(wait_for(lambda: notice.exists() and notice.read_text()))["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as socket:
                tab = Tab(socket)
                yield tab
            assert not tab.faults, tab.faults
        finally:
            process.terminate()
