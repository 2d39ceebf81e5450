"""Uses the console in headless Chromium, as an approver and an auditor would."""

import os
from collections.abc import Callable
from pathlib import Path

import httpx
from selenium.webdriver import ActionChains, Chrome, ChromeOptions, ChromeService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

SHOP = os.environ["SHOP"]
MARKUP = "<img src=x id=injected></dd><script>document.title='injected'</script>"
DESKTOP, PHONE = (1100, 750), (360, 760)


def chromium() -> Chrome:
    options = ChromeOptions()
    options.binary_location = os.environ["CHROMIUM"]
    flags = """headless disable-gpu disable-quic no-first-run disable-background-networking
               disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars"""
    for flag in flags.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return Chrome(options, ChromeService(os.environ["CHROMEDRIVER"]))


class Person:
    """Has a keyboard, and no mouse."""

    def __init__(self, browser: Chrome) -> None:
        self.browser = browser
        self.resize(*DESKTOP)

    def resize(self, width: int, height: int) -> None:
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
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
        for _ in range(40):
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

    def look(self, name: str) -> None:
        """Saves the page at both sizes, and checks that neither scrolls sideways."""
        folder = Path(os.environ["SCREENSHOTS"])
        folder.mkdir(parents=True, exist_ok=True)
        for width, height in (PHONE, DESKTOP):
            self.resize(width, height)
            self.browser.save_screenshot(folder / f"{name}-{width}.png")
            wide = self.browser.execute_script("return document.documentElement.scrollWidth")
            assert wide <= width, f"{name} is {wide} wide on a screen of {width}"


def post(path: str, **body: object) -> str:
    response = httpx.post(
        f"{SHOP}/v1/agents/refunds/{path}",
        json={"caller": {"customer_id": "C-1"}, **body},
        headers={"Authorization": f"Bearer {os.environ['RUN_TOKEN']}"},
        timeout=120,
    )
    return str(response.raise_for_status().json()["run"])


def approvals(person: Person) -> None:
    person.sees("Approvals 1", "Refund a delivered order", "started by storefront")
    person.sees("CHK_WITHIN_TOTAL", "order.total 120.00", "INSERT INTO refunds", '"120.00"')
    person.look("approvals")

    args = {"order_id": "A-1003", "amount": 200, "reason": f"{MARKUP}\u202e{'x' * 100}"}
    post("proposals", proposals=[{"action": "refund", "args": args}])
    person.fill("Note for the ledger", f"Checked {MARKUP}{Keys.ENTER}")
    person.press("Approve")
    person.sees("is now applied", "Approvals 1", MARKUP + "\\u{202e}")
    person.look("markup")
    person.press("Deny")
    person.sees("is now rejected", "Nothing is waiting")


def ledger(person: Person, run: str) -> None:
    person.press("Ledger")
    assert len(person.all("tbody tr")) == 3
    person.look("ledger")
    person.fill("Text", "a-1002")
    person.enter()
    assert len(person.all("tbody tr")) == 1
    person.press(run)
    person.sees("Started by storefront", "Read query order", "approved by duty-manager")
    person.sees(f"Checked {MARKUP}")
    person.look("timeline")

    person.press("Ledger")
    person.fill("Text", f'">{MARKUP}')
    person.enter()
    person.sees("No runs match")


def reach(person: Person) -> None:
    person.press("Reach")
    names = sorted(name.text for name in person.all("svg .name"))
    assert names == ["order", "orders", "orders", "refund", "refunds", "refunds"], names
    assert len(person.all("svg .edge")) == 5
    person.sees("gated by 4 checks", "scoped to the caller")
    person.look("reach")


def outbox(person: Person) -> None:
    person.sign_in(os.environ["DESK"], os.environ["DESK_TOKEN"])
    person.press("Outbox")
    person.sees("in-doubt", "POST /letters")
    person.look("outbox")
    person.press("It happened")
    person.sees("is now applied", "Every request has been settled")


def main() -> None:
    post("runs", input="Please refund A-1001")
    run = post("runs", input="Order A-1002 arrived broken, and I would like my money back.")
    with chromium() as browser:
        person = Person(browser)
        person.sign_in(SHOP, "wrong")
        person.sees("the token is not known")
        person.look("sign-in")
        person.sign_in(SHOP, os.environ["STAFF_TOKEN"])
        assert browser.execute_script("return document.cookie") == ""
        approvals(person)
        ledger(person, run)
        reach(person)
        person.press("Sign out")
        browser.get(f"{SHOP}/console/agents/refunds/holds")
        assert browser.current_url.endswith("/sign-in")
        outbox(person)
        # A breach of the content policy, or a missing file, would be here.
        errors = [line for line in browser.get_log("browser") if " 401 " not in line["message"]]
        assert not [line for line in errors if line["level"] == "SEVERE"], errors


if __name__ == "__main__":
    main()
