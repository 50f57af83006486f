"""The jobs that a user does on the page of one workflow. `workflow.rs` makes the workflows."""

import re
import sys

from playwright.sync_api import Locator, Page, expect
from support import NAMESPACE, assert_fits_a_phone, mark, site

MAX_PAGE_BYTES = 300_000


def box(page: Page, label: str) -> Locator:
    return page.locator(".box").filter(has=page.locator(".label").get_by_text(label, exact=True))


def select(page: Page, link: Locator, label: str) -> Locator:
    """Follows a link to a step, and returns its panel."""
    link.click()
    expect(page.locator(".panel h2")).to_have_text(label)
    page.wait_for_load_state()
    return page.locator(".panel")


def act(page: Page, action: str, says: str, asks: bool = False) -> None:
    page.get_by_role("button", name=action, exact=True).click()
    if asks:
        expect(page.get_by_role("dialog")).to_contain_text(f"{action} ")
        page.get_by_role("dialog").get_by_role("button").filter(has_not_text="Cancel").click()
    expect(page.get_by_role("status").filter(has_text=says)).to_be_visible()


def live(page: Page, name: str) -> None:
    url, log = f"/workflows/{NAMESPACE}/{name}", page.locator("#log")
    page.goto(url)
    expect(box(page, "db")).to_contain_text("Daemon, ready")
    expect(box(page, "work")).to_contain_text("Running")
    panel = select(page, box(page, "work"), "work")
    expect(panel).to_contain_text(re.compile(r"Memory\s*[\d.]+ .iB\s*CPU\s*[\d.]+ cores"))
    expect(panel).to_contain_text("Scheduled")
    assert_fits_a_phone(page)
    act(page, "Restart", "Step work is being restarted", asks=True)
    expect(panel).to_contain_text("Restarts")

    panel.get_by_role("link", name="Logs").click()
    expect(log.locator(".fg1")).to_have_text("red")
    expect(log).to_contain_text("From the pod:red <img src=x>")
    mark("go")
    expect(log.locator(".line").last).to_have_text("last")

    expect(page.locator("#approvals")).to_contain_text("<b>Which</b>")
    page.get_by_label("colour").select_option("green")
    act(page, "Approve", "Step gate is approved")
    expect(page.locator("#heading")).to_contain_text("Failed")
    expect(page.locator(".finding").first).to_contain_text(re.compile(r"check\(1:bad\).*checking bad", re.DOTALL))

    page.goto(url)
    expect(box(page, "check")).to_contain_text("1 failed, 1 succeeded")
    first = select(page, box(page, "check"), "check").locator(".members a").first
    expect(select(page, first, "check(1:bad)")).to_contain_text(re.compile("bad green.*Peak memory", re.DOTALL))
    mark("mended")
    act(page, "Retry", "runs its failed steps again", asks=True)
    expect(box(page, "check")).to_contain_text("2 succeeded")
    expect(page.locator("#heading")).to_contain_text("Succeeded")


def ended(page: Page, name: str) -> None:
    log = page.locator("#log")
    page.goto(f"/workflows/{NAMESPACE}/{name}?view=tree")
    panel = select(page, page.locator("#tree").get_by_role("link", name="db", exact=True), "db")
    expect(panel).to_contain_text(re.compile(r"Address\s*[\d.]+\s*Readiness\s*it was ready, and has ended"))
    panel.get_by_role("link", name="Logs").click()
    expect(log.locator(".line")).to_have_text(["serving"])

    page.get_by_role("link", name="Timeline").click()
    expect(page.locator("#timeline .stage-running").first).to_be_visible()
    assert_fits_a_phone(page)
    panel = select(page, page.locator("#timeline").get_by_role("link", name="work").last, "work")
    with page.expect_download() as download:
        panel.get_by_role("link", name="Download report").click()
    assert download.value.path().read_text() == "report\n"
    with page.expect_popup() as viewed:
        panel.get_by_role("link", name="View report").click()
    expect(viewed.value.locator("body")).to_have_text("report")
    viewed.value.close()
    panel.get_by_role("link", name="Logs", exact=True).click()
    expect(log).to_contain_text("From the archived log")

    page.get_by_label("Step", exact=True).select_option("")
    page.get_by_label("Search the logs").fill("CHECKING g")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#log-state")).to_have_text("The log has ended.")
    expect(log.locator(".line")).to_have_text(["check(0:good): checking good"])
    expect(log.locator("mark")).to_have_text("checking g")


def actions(page: Page, name: str) -> None:
    heading = page.locator("#heading")
    page.goto(f"/workflows/{NAMESPACE}/{name}")
    expect(page.locator("#approvals")).to_contain_text("waits for approval")
    act(page, "Suspend", "was suspended")
    act(page, "Resume", "was resumed")
    expect(heading.get_by_role("button", name="Suspend")).to_be_visible()
    act(page, "Stop", "being stopped", asks=True)
    expect(heading).to_contain_text("Failed")

    act(page, "Resubmit", "was resubmitted as")
    page.get_by_role("status").get_by_role("link").click()
    expect(page.locator(".panel")).to_contain_text(f"Resubmitted from{name}")
    page.wait_for_load_state()
    act(page, "Terminate", "being terminated", asks=True)
    expect(heading).to_contain_text("Failed")
    act(page, "Retry", "runs its failed steps again", asks=True)
    act(page, "Reject", "is rejected", asks=True)
    expect(page.locator("#findings")).to_contain_text("rejected")
    act(page, "Delete", "was deleted", asks=True)
    expect(heading).to_contain_text("This workflow has been deleted")


def large(page: Page) -> None:
    for name, failed in [("wide", "fit(7777:7777)"), ("deep", "t7777")]:
        for view in ["tree", "timeline", "graph"]:
            response = page.goto(f"/workflows/{NAMESPACE}/{name}?view={view}")
            assert response and len(response.body()) < MAX_PAGE_BYTES / 2, f"the {view} of {name} is too large"
            shown = "1 failed, 9999 succeeded" if (name, view) == ("wide", "graph") else failed
            expect(page.locator("#view")).to_contain_text(shown)
        expect(page.locator("#findings")).to_contain_text(failed)


with site() as opened:
    globals()[sys.argv[1]](opened, *sys.argv[2:])
