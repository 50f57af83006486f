"""The jobs that a user does in the lists and the forms. `lists.rs` makes the objects."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from playwright.sync_api import Locator, Page, expect
from support import NAMESPACE, assert_fits_a_phone, browser, mark, podreeve, serving, site

MARKUP = "<img src=x onerror=alert(1)>&amp;\"'</textarea>"
LIST = f"/workflows/{NAMESPACE}"
MANIFEST = """\
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: pasted
spec:
  entrypoint: main
  templates:
    - name: main
      suspend: {duration: "1"}
"""


def archiving_server(database: str, address: str = "127.0.0.1:0") -> AbstractContextManager[str]:
    flags = ["--auth-mode=server", "--secure=false", f"--managed-namespace={NAMESPACE}", f"--namespace={NAMESPACE}"]
    return serving("server", f"--listen={address}", database, *flags)


def row(page: Page, name: str) -> Locator:
    return page.locator("[data-row]").filter(has=page.get_by_role("link", name=name, exact=True))


def names(page: Page) -> Locator:
    return page.locator("[data-row]:visible .name a")


def follow(page: Page, link: Locator) -> None:
    """Waits for the next page's script too."""
    with page.expect_navigation():
        link.click()


def act(page: Page, action: str, says: str, asks: str = "") -> None:
    page.get_by_role("button", name=action, exact=True).click()
    if asks:
        expect(page.get_by_role("dialog")).to_contain_text(asks)
        page.get_by_role("dialog").get_by_role("button", name=action).click()
    expect(page.get_by_role("status")).to_contain_text(says)


def submit(page: Page) -> Any:
    """Sends the page's form, and returns the workflow whose page that leads to."""
    follow(page, page.get_by_role("button", name="Submit", exact=True))
    assert page.url.split("/")[-3:-1] == ["workflows", NAMESPACE], page.url
    return json.loads(podreeve("get", page.url.split("/")[-1], "-o", "json"))


def workflows(database: str) -> None:
    with ExitStack() as server, browser(url := server.enter_context(archiving_server(database))) as page:
        page.goto("/")
        show_reasons(page)
        find(page)
        act_on_several(page)

        page.goto(f"{LIST}?search=stuck")
        server.close()
        expect(page.get_by_role("alert")).to_contain_text("Connection lost")
        podreeve("delete", "stuck")
        with archiving_server(database, urlparse(url).netloc):
            expect(page.get_by_text("No workflow matches")).to_be_visible()
            expect(page.get_by_role("alert")).to_be_hidden()
            response = page.goto(f"{LIST}/stuck")
            assert response and response.status == 404
            expect(page.locator("main")).to_contain_text("This workflow is not here")


def show_reasons(page: Page) -> None:
    expect(row(page, "stuck").locator(".remark")).to_have_text("the scheduler has no node for its pod")
    expect(row(page, "gate-a")).to_contain_text("suspended")
    expect(row(page, "marked-up")).to_contain_text("archived")
    expect(row(page, "marked-up")).to_contain_text(MARKUP)
    # What the user has selected and where their focus is outlast an update.
    row(page, "gate-a").get_by_role("checkbox").check()
    mark("fail")
    expect(row(page, "broken")).to_contain_text(re.compile(r"Failed.*\b3\b"))
    expect(row(page, "gate-a").get_by_role("checkbox")).to_be_checked()
    expect(row(page, "gate-a").get_by_role("checkbox")).to_be_focused()
    assert_fits_a_phone(page)


def find(page: Page) -> None:
    # The order holds still once all of them have been archived.
    page.goto(f"{LIST}?search=old-")
    expect(page.locator("[data-row]").filter(has_text="archived")).to_have_count(50)
    page.goto(LIST)
    seen = names(page).all_inner_texts()
    follow(page, page.get_by_role("link", name="Older"))
    assert len(seen) == 50 and len({*seen, *names(page).all_inner_texts()}) == 55, seen
    follow(page, page.get_by_role("link", name="Newest"))

    page.keyboard.press("/")
    page.keyboard.type("GATE")
    expect(names(page)).to_have_count(2)
    page.get_by_label("Search names").fill("")
    page.get_by_label("Phase").select_option("Failed or Error")
    expect(names(page)).to_have_text(["broken", "marked-up"])
    page.get_by_label("Started").select_option("Last hour")
    expect(names(page)).to_have_text(["broken"])
    page.reload()
    expect(names(page)).to_have_text(["broken"])
    page.get_by_label("Started").select_option("Any time")
    page.get_by_label("Labels").fill(MARKUP)
    expect(page.locator("#results")).to_contain_text('the label selector cannot be read at "<img', ignore_case=True)
    page.get_by_label("Labels").fill("team in (data, web)")
    expect(names(page)).to_have_text(["marked-up"])


def act_on_several(page: Page) -> None:
    row(page, "marked-up").get_by_role("checkbox").check()
    act(page, "Delete", "deleted from the cluster", asks="Delete marked-up?")
    row(page, "marked-up").get_by_role("checkbox").check()
    act(page, "Delete", "deleted from the archive", asks="Delete marked-up?")
    expect(page.get_by_text("No workflow matches")).to_be_visible()

    page.goto(f"{LIST}?search=gate")
    for key in "jxjx":
        page.keyboard.press(key)
    page.get_by_role("button", name="Terminate").click()
    page.get_by_role("button", name="Cancel").click()
    act(page, "Stop", "gate-b is being stopped", asks="Stop 2 workflows?")
    expect(page.locator("[data-row] .phase")).to_have_text(["Failed", "Failed"])
    assert json.loads(podreeve("get", "gate-a", "-o", "json"))["spec"]["shutdown"] == "Stop"
    page.get_by_label("Select all").check()
    act(page, "Resubmit", "gate-a was resubmitted as gate-a-", asks="Resubmit 2 workflows?")
    expect(page.locator("[data-row] .tag", has_text="suspended")).to_have_count(2)
    page.get_by_label("Select all").check()
    act(page, "Resume", "gate-a has already finished", asks="Resume 4 workflows?")
    expect(page.locator("[data-row] .phase-succeeded")).to_have_count(2)

    mark("mended")
    page.goto(LIST)
    for name in ["broken", "stuck"]:
        row(page, name).get_by_role("checkbox").check()
    act(page, "Retry", "broken runs its failed steps again", asks="Retry 2 workflows?")
    expect(page.get_by_role("status")).to_contain_text("Cannot retry stuck")
    expect(row(page, "broken")).to_contain_text("Succeeded")
    row(page, "broken").get_by_role("checkbox").uncheck()
    act(page, "Suspend", "stuck was suspended")
    expect(row(page, "stuck").locator(".tag")).to_have_text("suspended")


def definitions(database: str) -> None:
    with archiving_server(database) as url, browser(url) as page:
        page.goto("/")
        expect(page.locator("main")).to_contain_text(f"No workflows in {NAMESPACE}")
        submit_a_template(page)
        submit_a_manifest(page)
        use_a_cluster_template(page)
        use_a_schedule(page)
        page.goto(f"/workflow-templates/{NAMESPACE}/greeting")
        expect(page.locator("[data-row]").filter(has_text="archived")).to_contain_text("Succeeded")
        page.reload()
        expect(page.locator("#history")).to_contain_text("1 of its last 1 archived runs succeeded")
        expect(page.locator("#history tbody tr")).to_contain_text("100%")
        expect(page.locator(".card").first).to_contain_text(MARKUP)
        assert_fits_a_phone(page)


def submit_a_template(page: Page) -> None:
    follow(page, page.get_by_role("link", name="Submit one"))
    expect(row(page, "greeting")).to_contain_text(MARKUP)
    follow(page, page.get_by_role("link", name="greeting"))
    form = page.url
    expect(page.get_by_label("who")).to_have_accessible_description(MARKUP)
    expect(page.get_by_label("note")).to_have_value("\nfirst\nsecond")
    page.get_by_label("size").select_option("large")
    page.get_by_label("who").fill(MARKUP)
    page.get_by_label("note").fill(f"{MARKUP}\ntwo")
    page.get_by_text("Name and labels").click()
    page.get_by_label("Labels").fill("nonsense")
    follow(page, page.get_by_role("button", name="Submit"))
    expect(page.locator("#problems")).to_contain_text("is not KEY=VALUE")
    assert_fits_a_phone(page)
    page.get_by_label("Labels").fill("test.podreeve.dev/archive=true")
    given = {it["name"]: it["value"] for it in submit(page)["spec"]["arguments"]["parameters"]}
    assert given == {"size": "large", "note": f"{MARKUP}\ntwo", "who": MARKUP}, given

    page.goto(form)
    page.get_by_label("who").fill("me")
    page.get_by_label("Entrypoint").select_option("wait")
    page.get_by_label("seconds").fill("1")
    spec = submit(page)["spec"]
    given = {it["name"]: it["value"] for it in spec["arguments"]["parameters"]}
    assert (spec["entrypoint"], given) == ("wait", {"who": "me", "seconds": "1"}), spec


def submit_a_manifest(page: Page) -> None:
    page.goto(f"/submit/{NAMESPACE}")
    follow(page, page.get_by_role("link", name="From YAML"))
    editor, faulty = (
        page.get_by_label("Manifest"),
        MANIFEST.replace("entrypoint: main", f"entrypoint: mian # {MARKUP}"),
    )
    editor.fill(faulty)
    follow(page, page.get_by_role("button", name="Submit"))
    expect(editor).to_have_value(faulty)
    expect(page.locator(".problems mark")).to_have_text("mian")
    expect(page.locator(".problems")).to_contain_text("did you mean `main`?")
    page.get_by_role("button", name="Line 6").click()
    assert_fits_a_phone(page)
    page.keyboard.type("  entrypoint: main")
    expect(editor).to_have_value(MANIFEST)
    follow(page, page.get_by_role("button", name="Check only"))
    expect(page.locator(".problems")).to_contain_text("The workflow is valid")
    assert submit(page)["metadata"]["name"] == "pasted"


def use_a_cluster_template(page: Page) -> None:
    follow(page, page.get_by_role("link", name="Templates", exact=True))
    follow(page, page.get_by_role("link", name="Cluster templates"))
    page.get_by_label("Search").fill("no such template")
    expect(names(page)).to_have_count(0)
    page.get_by_label("Search").fill(NAMESPACE)
    follow(page, names(page))
    template = page.url
    follow(page, page.get_by_role("link", name="Submit"))
    run = submit(page)
    assert run["spec"]["workflowTemplateRef"] == {"name": NAMESPACE, "clusterScope": True}, run
    page.goto(template)
    expect(row(page, run["metadata"]["name"])).to_contain_text("Succeeded")


def use_a_schedule(page: Page) -> None:
    with page.expect_navigation():
        page.keyboard.press("3")
    expect(row(page, "leap-day")).to_contain_text(re.compile(r"Active.*30 4 29 2 \*.*in \d+"))
    assert_fits_a_phone(page)
    follow(page, names(page))
    expect(page.locator("#next-runs dd")).to_have_text([re.compile(r"29 Feb \d+, 04:30 JST")] * 5)
    act(page, "Suspend", "leap-day was suspended")
    expect(page.locator("#next-runs")).to_contain_text("it is suspended")
    act(page, "Resume", "leap-day was resumed")
    expect(page.locator("#next-runs dd")).to_have_count(5)
    act(page, "Run now", "Started leap-day-", asks="Run leap-day now?")
    expect(page.locator("[data-row]")).to_contain_text("Succeeded")
    assert_fits_a_phone(page)


def sign_in(token: str, name: str) -> None:
    with site("client") as page:
        wanted = f"{LIST}?phase=unfinished"
        page.goto(wanted)
        assert_fits_a_phone(page)
        for typed in ["wrong", f"Bearer {token}"]:
            expect(page.get_by_role("alert")).to_have_count(0 if typed == "wrong" else 1)
            page.get_by_label("Kubernetes token").fill(typed)
            follow(page, page.get_by_role("button", name="Sign in"))
        assert page.url.endswith(wanted), page.url
        [cookie] = page.context.cookies()
        assert cookie["httpOnly"] and cookie["sameSite"] == "Lax", cookie

        page.goto("/")
        row(page, name).get_by_role("checkbox").check()
        act(page, "Stop", f"Cannot stop {name}: no permission", asks=f"Stop {name}?")
        with page.expect_navigation():
            page.get_by_label("Namespace").fill("kube-system")
            page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("kubectl auth can-i --list -n kube-system")
        assert_all_refused(page, 403)
        follow(page, page.get_by_role("button", name="Sign out"))
        assert_all_refused(page, 401)
        page.goto(wanted)
        expect(page.get_by_label("Kubernetes token")).to_be_visible()


def assert_all_refused(page: Page, status: int) -> None:
    """The token's rights are in the test's own namespace, and these ask for another or for all."""
    reads = ["/namespaces", "/cluster-workflow-templates", "/cluster-workflow-templates/a"]
    for kind in ["workflows", "workflow-templates", "cron-workflows"]:
        reads += [f"/{kind}", f"/{kind}/default", f"/{kind}/default/a"]
    reads += ["/live/workflows?namespace=default", "/live/cron-workflows", "/submit/default?from=workflowtemplate/a"]
    writes = [f"/cron-workflows/default/a/{action}" for action in ["suspend", "resume", "run"]]
    writes += ["/submit/default?from=manifest", "/submit/default?from=workflowtemplate/a"]
    answers = {path: page.request.get(path).status for path in reads}
    answers |= {f"POST {path}": page.request.post(path, form={"manifest": MANIFEST}).status for path in writes}
    assert set(answers.values()) == {status}, answers


def local() -> None:
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state
        with serving("ui", "--local", "--no-browser") as url, browser(url) as page:
            page.goto(url)
            expect(page.locator("main")).to_contain_text("No runs on this machine")
            manifest = Path(state, "workflow.yaml")
            manifest.write_text(MANIFEST.replace('"1"', '"1h"'))
            with subprocess.Popen([os.environ["PODREEVE"], "run", manifest], stdin=subprocess.DEVNULL) as run:
                try:
                    expect(row(page, "pasted")).to_contain_text("Running")
                finally:
                    run.terminate()
            expect(row(page, "pasted")).to_contain_text("Failed")
            expect(page.get_by_role("checkbox")).to_have_count(0)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    jobs: list[Callable[..., None]] = [workflows, definitions, sign_in, local]
    {it.__name__: it for it in jobs}[job](*arguments)
