"""The review form in Debian's Firefox, which Playwright cannot drive. Marionette is Firefox's own WebDriver."""

import json
import shutil
import socket
import subprocess

import pytest
from results import fill, passage
from toys import wait_for

from wakeline.nodes.store import Store

FIREFOX = shutil.which("firefox-esr")
ENTER, ESCAPE = "\ue007", "\ue00c"
# Any free port; and no updates, telemetry or tests of the network.
PREFERENCES = {
    "marionette.port": 0,
    **dict.fromkeys(("toolkit.telemetry.enabled", "datareporting.policy.dataSubmissionEnabled"), False),
    **dict.fromkeys(("app.update.enabled", "app.normandy.enabled", "extensions.update.enabled"), False),
    **dict.fromkeys(("network.captive-portal-service.enabled", "network.connectivity-service.enabled"), False),
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.region.network.url": "",
}

pytestmark = pytest.mark.skipif(FIREFOX is None, reason="firefox-esr is not installed")


class Marionette:
    def __init__(self, stream):
        self._stream = stream
        self._read()
        self.do("NewSession", timeouts={"implicit": 120_000})

    def do(self, command, **values):
        text = json.dumps([0, 0, f"WebDriver:{command}", values]).encode()
        self._stream.write(b"%d:%s" % (len(text), text))
        self._stream.flush()
        _, _, error, answer = self._read()
        assert error is None, error
        return answer.get("value")

    def find(self, xpath):
        (element,) = self.do("FindElement", using="xpath", value=xpath).values()
        return element

    def type(self, label, text):
        self.do("ElementSendKeys", id=self.find(f"//label[span='{label}']/*[2]"), text=text)

    def click(self, button):
        self.do("ElementClick", id=self.find(f"//button[text()='{button}']"))

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@pytest.fixture
def firefox(tmp_path_factory):
    profile = tmp_path_factory.mktemp("firefox")
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = {"HOME": str(profile), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = wait_for(lambda: "".join(path.read_text() for path in profile.glob("MarionetteActivePort")))
            with socket.create_connection(("127.0.0.1", int(port))) as connection, connection.makefile("rwb") as stream:
                yield Marionette(stream)
        finally:
            process.terminate()


def test_in_firefox_too_what_the_form_shows_is_what_is_saved(firefox, serve, tmp_path):
    def saved(said):
        firefox.find(f"//form//*[@role='status'][contains(., '{said}')]")
        with Store(tmp_path) as store:
            review = store.passage("a")["review"]
        return review and tuple(review[name] for name in ("verdict", "shaft_hz", "blades", "vessel", "note"))

    firefox.do("Navigate", url=serve(fill(tmp_path, passage("a", shaft_hz=2.012, blades=4))) + "#/passage/a")
    firefox.type("Note", f"seen{ENTER}twice")
    firefox.click("Save")
    assert saved("Saved: noted") == ("noted", None, None, None, "seen\ntwice")
    firefox.type("RPM", "96")
    firefox.type("Vessel", f"Tern{ENTER}")
    assert saved("Saved: corrected, 96 RPM") == ("corrected", 1.6, None, "Tern", "seen\ntwice")
    firefox.click("Remove review")
    assert saved("removed") is None
    firefox.type("Vessel", f"{ESCAPE}c")
    assert saved("Saved: confirmed") == ("confirmed", 2.012, 4, None, None)
    # Unlike Chromium, Firefox lets letters into a number's field, and then gives it no value.
    firefox.type("RPM", f"x{ENTER}")
    assert saved("Not saved") == ("confirmed", 2.012, 4, None, None)
