"""Someone at a headless Chromium, and what every page has to be for them."""

import os
from collections.abc import Callable
from pathlib import Path

from selenium.webdriver import ActionChains, Chrome, ChromeOptions, ChromeService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

WIDTHS = (360, 390, 768, 1280)
DESKTOP = WIDTHS[-1]

MEASURE = """
const buttons = [...document.querySelectorAll('button')].filter(button => button.checkVisibility());
return {
  width: document.documentElement.scrollWidth,
  height: document.documentElement.scrollHeight,
  buttons: buttons.map(button => [button.textContent, button.offsetWidth, button.offsetHeight]),
};"""

AUDIT = """
const done = arguments[0];
const brief = fault => [fault.id, fault.nodes[0].html, fault.nodes[0].failureSummary];
axe.run().then(found => done(found.violations.map(brief)));"""


def chromium() -> Chrome:
    options = ChromeOptions()
    options.binary_location = os.environ["CHROMIUM"]
    flags = """headless disable-gpu disable-quic no-first-run disable-background-networking
               disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars"""
    for flag in flags.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    # That of the tests' own proxy.
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return Chrome(options, ChromeService(os.environ["CHROMEDRIVER"]))


class Person:
    """Works by the keyboard, unless a test is about the pointer."""

    def __init__(self, browser: Chrome) -> None:
        self.browser = browser
        self.resize(DESKTOP)

    def resize(self, width: int) -> None:
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def all(self, selector: str) -> list[WebElement]:
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def sees(self, *texts: str, within: str = "main") -> None:
        shown = " ".join(self.all(within)[0].text.split())
        for text in texts:
            assert text in shown, f"no {text!r} in {shown!r}"
        assert not self.all("#injected, script")

    def type(self, *keys: str) -> None:
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def tab_to(self, name: str) -> None:
        """Goes by the name that a screen reader would say."""
        for _ in range(120):
            if self.browser.switch_to.active_element.accessible_name.strip() == name:
                return
            self.type(Keys.TAB)
        raise AssertionError(f"the keyboard cannot reach {name!r}")

    def enter(self) -> None:
        run: Callable[[str], object] = self.browser.execute_script
        run("window.left = true")
        self.type(Keys.ENTER)
        arrived = "return !window.left && document.readyState == 'complete'"
        WebDriverWait(self.browser, 120, 0.05).until(lambda _: run(arrived))

    def press(self, name: str) -> None:
        self.tab_to(name)
        self.enter()

    def fill(self, name: str, text: str) -> None:
        self.tab_to(name)
        self.type(text)

    def sign_in(self, url: str, token: str) -> None:
        self.browser.get(url)
        self.fill("Token", token)
        self.enter()

    def follow(self, name: str) -> None:
        """Goes straight to a link, for a page with too many to tab through."""
        link = self.browser.find_element(By.PARTIAL_LINK_TEXT, name)
        self.browser.execute_script("arguments[0].focus()", link)
        self.enter()

    def unfold(self, name: str) -> None:
        self.tab_to(name)
        self.type(Keys.ENTER)

    def look(self, name: str, tallest: int = 3000) -> None:
        """Saves the page at each width, and checks its size, its buttons and its accessibility."""
        folder = Path(os.environ["SCREENSHOTS"])
        folder.mkdir(parents=True, exist_ok=True)
        self.browser.execute_script(Path(os.environ["AXE"]).read_text())
        for width in WIDTHS:
            self.resize(width)
            scheme = {"name": "prefers-color-scheme", "value": "dark" if width == 360 else "light"}
            self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
            self.browser.save_screenshot(folder / f"{name}-{width}.png")
            page = self.browser.execute_script(MEASURE)
            assert page["width"] <= width and page["height"] <= tallest, (name, width, page)
            for text, wide, high in page["buttons"]:
                assert wide >= 64 and 44 <= high <= 70, (name, width, text, wide, high)
            if width in (360, DESKTOP):
                faults = self.browser.execute_async_script(AUDIT)
                assert not faults, (name, width, faults)

    def has_had_no_errors(self) -> None:
        """A breach of the content policy would be one. A page with an error's status is not."""
        lines = self.browser.get_log("browser")
        errors = [
            line for line in lines if line["level"] == "SEVERE" and line["source"] != "network"
        ]
        assert not errors, errors
