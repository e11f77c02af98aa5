"""Headless Chromium, as a reader of the controller's page would use it."""

import base64
import contextlib
import ctypes
import json
import os
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from tests.support.namespaces import eventually
from tests.support.shared import program

_CLONE_NEWNET = 0x40000000
_FLAGS = (
    "--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update --no-proxy-server --hide-scrollbars"
)


@contextlib.contextmanager
def inside(host):
    """Moves this thread, and so the processes that it starts, into the host's network."""

    def enter(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")

    with (
        Path("/proc/thread-self/ns/net").open() as home,
        Path("/run/netns", host.name).open() as away,
    ):
        enter(away)
        try:
            yield
        finally:
            enter(home)


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        for flag in _FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        # Given the driver's path, Selenium downloads nothing.
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
        self.look_like(1280, "light")

    def close(self):
        self.driver.quit()

    def look_like(self, width, scheme):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the visible elements, all at one moment."""
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0])]"
            ".filter(e => e.checkVisibility()).map(e => e.innerText.trim())",
            selector,
        )

    def rows(self, selector):
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0] + ' tbody tr')]"
            ".map(row => [...row.cells].map(cell => cell.innerText))",
            selector,
        )

    def wait_for(self, selector, text):
        """Gives the whole text of the first element that has it."""
        return eventually(lambda: [found for found in self.texts(selector) if text in found])[0]

    def submit(self, selector, text):
        """Pastes it over the field's text, which is faster than typing, and presses Enter."""
        field = self.find(selector)
        self.evaluate("arguments[0].focus(), arguments[0].select()", field)
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})
        field.send_keys(Keys.ENTER)

    def console(self):
        """What was logged since the last call."""
        return self.driver.get_log("browser")

    def requests(self):
        """Those sent since the last call."""
        logged = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        return [
            e["params"]["request"] for e in logged if e["method"] == "Network.requestWillBeSent"
        ]

    def screenshot(self, path, height=None):
        """Of the whole page, or of its top."""
        size = self.driver.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
        clip = size | {"scale": 1, "height": height or size["height"]}
        shot = self.driver.execute_cdp_cmd(
            "Page.captureScreenshot", {"clip": clip, "captureBeyondViewport": True}
        )
        path.write_bytes(base64.b64decode(shot["data"]))
