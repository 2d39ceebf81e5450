"""A day's work in the console, as an approver and an auditor."""

import datetime
import os
import sqlite3
import time

import httpx
from person import Person, chromium
from selenium.webdriver import ActionChains, Keys

SHOP = os.environ["SHOP"]
PAGES = f"{SHOP}/console/agents/refunds"
MARKUP = "<img src=x id=injected></dd><script>document.title='injected'</script>"
MARKS = "Z" + "\u0300\u0316" * 150


def post(path, customer, **body):
    response = httpx.post(
        f"{SHOP}/v1/agents/refunds/{path}",
        json={"caller": {"customer_id": customer}, **body},
        headers={"Authorization": f"Bearer {os.environ['RUN_TOKEN']}"},
        timeout=120,
    )
    return response.raise_for_status().json()


def sql(statement):
    with sqlite3.connect("shop.db", timeout=60) as db:
        return db.execute(statement).fetchall()


def first_page(person):
    person.sees("refunds running", "300 waiting for a person", "CHK_WITHIN_TOTAL", "BUDGET_DAILY")
    person.look("overview")
    person.unfold("Pause…")
    person.fill("Why, for the ledger", "Odd refunds")
    person.press("Pause refunds")
    person.sees("refunds paused", "Paused by duty-manager", "Odd refunds")
    person.unfold("Resume…")
    person.press("Resume refunds")
    person.sees("refunds running")


def queue(person):
    person.follow("Approvals")
    person.sees("Approvals 300", within="header")
    person.look("queue", tallest=5500)
    for _ in range(5):
        person.follow("Later holds")
    person.follow("order B-290")
    person.sees("Refund 120.00 for order B-290", "customer id C-26")
    person.sees("the amount (120.00) is more than the setting “needs approval above” (75)")
    assert "INSERT" not in person.all("main")[0].text

    # A second click, where the first was, has nothing to land on.
    person.resize(390)
    ActionChains(person.browser).click(person.all("button.primary")[0]).perform()
    time.sleep(0.7)
    ActionChains(person.browser).click().perform()
    person.browser.get(person.browser.current_url)
    assert sql("SELECT order_id FROM refunds WHERE amount > 75") == [("B-290",)]
    person.sees("It has been done", "approved by duty-manager")
    person.look("decided")
    person.press("Back to the queue")
    (row,) = person.all(":target")
    top = person.browser.execute_script("return arguments[0].getBoundingClientRect().top", row)
    assert "B-291" in row.text and 0 <= top < 800, (row.text, top)


def refusal(person):
    person.browser.get(f"{PAGES}/holds")
    person.fill("Search", "b-117")
    person.enter()
    assert len(person.all(".rows li")) == 1
    person.follow("B-117")
    sql("UPDATE orders SET total = 100 WHERE id = 'B-117'")
    person.press("Approve")
    person.sees("checked again, and refused", "order total was 120.00 is now 100.00")
    person.look("refusal")


def hold(person):
    run = post("runs", "C-1", input="Order A-1002 arrived broken. Émile said so.", session="s")
    person.browser.get(f"{PAGES}/holds/{run['proposals'][0]['id']}")
    person.sees("They said Order A-1002 arrived broken")
    person.look("hold")
    person.fill("Note for the ledger", f"Checked {MARKUP}{Keys.ENTER}")
    person.press("Approve")
    post("runs", "C-1", input="Thank you", session="s")


def hostile_text(person):
    customer = "x" * 5000
    sql(f"UPDATE orders SET customer_id = '{customer}' WHERE id = 'A-1003'")
    run = post("runs", customer, input=f"A-1003 {MARKS * 3} {MARKUP}\u202e" + "\n" * 20_000 + "end")
    person.browser.get(f"{PAGES}/holds/{run['proposals'][0]['id']}")
    person.look("hostile")
    person.all("blockquote summary")[0].click()
    person.sees(MARKUP + "\\u{202e}", "end")
    person.look("hostile-unfolded")
    person.follow("Read the whole run")
    person.look("hostile-run", tallest=4000)


def ledger(person):
    person.follow("Ledger")
    person.sees("runs, newest first", "rejected Refund 500.00", "amount > total")
    assert int(person.all("[role=status]")[0].text.split()[0]) > 2300
    person.look("ledger", tallest=8000)
    today = datetime.datetime.now(datetime.UTC).date()
    days = f"since={today - datetime.timedelta(1)}&to={today}"
    person.browser.get(f"{PAGES}/runs?caller.customer_id=C-7&outcome=rejected&{days}")
    person.sees("61 runs")
    person.look("filtered", tallest=8000)
    person.press("Clear them")
    person.fill("Search", "émile")
    person.enter()
    person.sees("1 run,")
    person.follow("UTC")
    person.sees(
        "The caller said", "The agent read order", "Proposal 1 was approved by duty-manager"
    )
    person.sees(f"Checked {MARKUP}", "Turn 1 of 2")
    person.look("run", tallest=4000)
    person.follow("The policy that decided it")
    assert "\n[actions.refund]\n" in person.all(".whole")[0].text
    person.look("policy")


def conversation(person):
    person.sign_in(os.environ["CHAT"], os.environ["CHAT_TOKEN"])
    person.follow("Ledger")
    person.follow("UTC")
    person.sees("The model replied", "calls refund", "The agent answered")
    person.look("conversation", tallest=4000)
    person.follow("All that it sent")
    person.sees("system", "You handle refunds for a shop.")


def reach(person):
    person.sign_in(os.environ["AIRLINE"], os.environ["AIRLINE_TOKEN"])
    person.follow("Reach")
    person.sees("50 actions that it can propose", "with no limit over time", "unbounded over time")
    names = [name.text for name in person.all(".reach h3")]
    assert len(set(names)) == 50
    person.look("reach", tallest=14_000)


def outbox(person):
    person.sign_in(os.environ["DESK"], os.environ["DESK_TOKEN"])
    person.follow("Outbox")
    person.sees("in doubt", "customer C-1")
    person.look("outbox")
    person.follow("notify")
    person.look("request")
    person.press("It happened")
    person.sees("Fill in “letter id”")
    person.fill("letter id", f"L-1{Keys.ENTER}")
    person.press("It happened")
    person.sees("It has been done")


def main():
    with chromium() as browser:
        person = Person(browser)
        person.sign_in(SHOP, "wrong")
        person.sees("The token is not known")
        person.look("sign-in")
        person.sign_in(SHOP, os.environ["SHOP_TOKEN"])
        assert browser.execute_script("return document.cookie") == ""
        for part in (first_page, queue, refusal, hold, hostile_text, ledger):
            part(person)
        browser.get(f"{PAGES}/runs?limit=abc")
        person.look("error")
        person.press("Go to the first page")
        for part in (conversation, reach, outbox):
            person.press("Sign out")
            part(person)
        person.has_had_no_errors()


if __name__ == "__main__":
    main()
