"""The web page, in real Chromium, on real processes."""

import json
import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete, update

from shiftboss.states import JobStatus, ReasonCode
from shiftboss.store import keys
from shiftboss.store.tables import api_keys, artifacts
from tests.support import user_tools
from tests.support.attended import HUMAN, NO_RETRY, TOOLS, nested, team, write_teams
from tests.support.bench import agent, call, calling, in_turn
from tests.support.browser import PHONE, chromium, open_tab, overflow
from tests.support.fleet import Fleet, team_settings
from tests.support.meter import FEEDBACK, Meter
from tests.support.servers import RedisServer
from tests.support.stage import subtask

MARKUP = '<img src="x" onerror="window.ran = 1"><script>window.ran = 1</script><b>bold</b>'
TEAMS = {
    "legal": team("reader"),
    "replanning": team("drafter", max_replans=1, retry_policy=NO_RETRY),
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    user_tools.equip(folder / "fleet")
    with Meter() as meter, RedisServer(folder / "redis") as redis:
        settings = team_settings(
            meter.url,
            fleet={"redis_url": redis.url},
            supervisor={"escalation": HUMAN | {"fallback_model": None}},
            agents=[agent("writer", tools=["send", "add", "chart_gen"]), nested("legal")],
            teams=write_teams(folder, TEAMS),
            tools=TOOLS,
            budget={"day": {"max_cost_usd": 25}},
        )
        with Fleet(folder / "fleet", settings) as fleet:
            fleet.api, *_ = fleet.start()
            fleet.meter = meter
            yield fleet


@pytest.fixture(scope="module")
def tab(fleet):
    with chromium() as browser, open_tab(browser, fleet.url) as page:
        yield page


@pytest.fixture
def page(tab, fleet):
    """Whatever a test does, nothing may leave the API's origin or fail in the console."""
    size = tab.viewport_size
    yield tab
    tab.goto("about:blank")
    tab.set_viewport_size(size)
    fleet.meter.script = None
    requested, errors = tab.requested[:], tab.errors[:]
    del tab.requested[:], tab.errors[:]
    assert [url for url in requested if not url.removeprefix("blob:").startswith(fleet.url)] == []
    assert errors == []


@pytest.fixture
def new_key(fleet, page):
    def make(tenant, admin=False, **rights):
        with fleet.db.write() as conn:
            return keys.create(conn, tenant, admin=admin, **rights)

    yield make
    page.evaluate("() => sessionStorage.clear()")
    with fleet.db.write() as conn:
        conn.execute(delete(api_keys))


def button(within, name):
    return within.get_by_role("button", name=name)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def node(page, id):
    return page.locator(f".box[data-key='{id}'] > .node")


def expect_status(page, status):
    expect(page.locator(".facts .badge")).to_have_text(status)


def waiting(fleet, task, **fields):
    id = fleet.submit(task, **fields)
    assert fleet.get(f"/v1/jobs/{id}", wait=60)["status"] == "waiting"
    return id


def tab_to(page, target):
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"The Tab key never reaches {target}")


def test_job_is_submitted_watched_and_approved_and_its_markup_stays_text(page, fleet):
    line = f"{MARKUP}\u202e"
    plan = json.dumps({"subtasks": [subtask("t1"), subtask("t2", after=["t1"])]})
    sending = calling(call("send", line=line))
    fleet.meter.script = in_turn(plan=[plan], attempt=[sending], synthesis=[MARKUP])
    task = f"{MARKUP} [[job=whole reject=1]]"
    page.goto("/#/new")
    page.get_by_label("Task").fill(task)
    with fleet.meter.hold(job="whole", role="tool"):
        button(page, "Submit job").click()
        expect(node(page, "t1")).to_contain_text("running")
    id = page.url.rpartition("/")[2]
    expect(page.get_by_role("heading", level=1)).to_have_text(task)

    page.get_by_role("link", name="Decide now").click()
    arguments = page.locator(".approval .code")
    expect(arguments).to_contain_text("\\u202e")
    assert json.loads(arguments.text_content()) == {"line": line}
    with fleet.meter.hold(job="whole", role="synthesis"):
        button(page, "Approve").click()
        expect(page.locator(".outcome")).to_contain_text("approved")
        page.go_back()
        expect(node(page, "t1")).to_contain_text("accepted")
        node(page, "t1").click()
        expect_status(page, "running")

    expect_status(page, "succeeded")
    expect(region(page, "Answer").locator(".prose")).to_have_text(MARKUP)
    expect(region(page, "Timeline")).to_contain_text("Job succeeded")
    work = page.locator("details[data-key=t1]")
    expect(work.locator("summary").first).to_be_focused()
    for text in "Called send", "try=1", "rejected with 3/10", FEEDBACK, "accepted with 9/10":
        expect(work.get_by_text(text)).to_be_visible()
    cost = region(page, "Cost by agent")
    expect(cost.locator(".share")).to_have_count(2)
    shown = float(cost.locator(".figure").inner_text().lstrip("$"))
    assert shown == pytest.approx(fleet.meter.bill(job="whole") / 1e6, abs=1e-4)
    assert user_tools.lines(fleet.folder, id) == [line]
    assert page.locator("main img, main script, main b").count() == 0
    assert page.evaluate("() => window.ran") is None


def test_refresh_of_the_inbox_leaves_focus_text_and_buttons_where_they_are(page, fleet):
    first, second = (waiting(fleet, f"Write. [[job={name} fan=1 reject=9]]") for name in "ab")
    page.goto("/#/approvals")
    cards = page.locator(".approval")
    mine = cards.nth(1)
    expect(mine).to_contain_text("Attempt 3 at t1")
    output = mine.get_by_label("Your own output")
    output.fill("In my own")
    place = button(mine, "Deny").bounding_box()

    [other] = fleet.get("/v1/approvals", job_id=first)["approvals"]
    fleet.post(f"/v1/approvals/{other['id']}", {"decision": "deny"})
    third = waiting(fleet, "Write. [[job=c fan=1 reject=3]]")
    expect(cards.first).to_contain_text("It was denied")
    expect(cards).to_have_count(3)
    page.keyboard.type(" words.")
    assert button(mine, "Deny").bounding_box() == place
    button(mine, "Approve").click()
    assert fleet.wait(second)["subtasks"][0]["output"] == "In my own words."

    cards.last.get_by_label("Feedback").fill("Be brief.")
    cards.last.get_by_text("Raise the job's caps").click()
    cards.last.get_by_label("Cap in dollars").fill("7.5")
    button(cards.last, "Retry").click()
    expect(cards.last).to_contain_text("It was sent back")
    [decision] = fleet.events(third, "decision")
    assert decision["data"]["feedback"] == "Be brief."
    assert decision["data"]["budget"] == {"max_cost_usd": 7.5}
    fleet.post(f"/v1/jobs/{third}/cancel")


def test_malformed_attempt_is_marked_in_the_inbox_and_on_its_job(page, fleet):
    fleet.meter.script = in_turn(attempt=[""])
    id = waiting(fleet, "Write. [[job=malformed fan=1 reject=9]]")
    for view in f"approvals?job_id={id}", f"jobs/{id}":
        page.goto(f"/#/{view}")
        attempts = page.locator(".quoted > .label", has_text="Attempt")
        expect(attempts).to_have_count(3)
        assert ["malformed" in each for each in attempts.all_text_contents()] == [
            True,
            False,
            False,
        ]
    fleet.post(f"/v1/jobs/{id}/cancel")


def test_call_is_shown_with_every_digit_and_can_be_denied(page, fleet):
    huge = 2**63 + 1
    replies = [calling(call("add", a=huge, b=1)), calling(call("send", line="Pay."))]
    fleet.meter.script = in_turn(attempt=replies)
    id = waiting(fleet, "Pay. [[job=denied fan=1]]")
    page.goto(f"/#/approvals?job_id={id}")
    button(page, "Deny").click()
    page.get_by_role("link", name="one job").click()
    expect_status(page, "succeeded")
    expect(page.locator(".tool").first).to_contain_text(str(huge))
    assert user_tools.lines(fleet.folder, id) == []


def test_graph_shows_nested_and_replaced_subtasks(page, fleet):
    plan = [subtask("t1"), subtask("t2", "legal", after=["t1"])]
    page.goto(f"/#/jobs/{fleet.submit('Read. [[job=nested fan=2 shape=chain]]', plan=plan)}")
    expect(page.locator(".box[data-key=t2] .box[data-key='t2/t2']")).to_be_visible()
    expect(page.locator(".graph path")).to_have_count(2)
    id = fleet.submit("Draft. [[job=replaced fan=1 reject=9]]", team="replanning")
    page.goto(f"/#/jobs/{id}")
    expect(node(page, "t1")).to_contain_text("replaced")
    expect(page.locator(".node")).to_have_count(2)


def test_only_a_raster_file_is_shown_and_it_is_fetched_with_the_key(page, fleet, new_key):
    chart = {"title": "Sales", "labels": ["a"], "series": [{"name": "Sales", "values": [1]}]}
    fleet.meter.script = in_turn(attempt=[calling(call("chart_gen", kind="bar", **chart))])
    id = fleet.run("Draw. [[job=chart fan=1]]")["id"]
    key = new_key("ops", admin=True)
    page.goto(f"/#/jobs/{id}")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    image = page.locator("figure img")
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

    with fleet.db.write() as conn:
        conn.execute(update(artifacts).values(media_type="image/svg+xml"))
    page.reload()
    expect(page.locator("figure a[download]")).to_be_visible()
    expect(page.locator(".controls")).to_be_hidden()
    assert image.count() == 0


def test_key_is_asked_for_and_kept_in_the_tab_and_a_tenant_sees_only_its_own(page, fleet, new_key):
    fleet.run("Not for tenants. [[job=private fan=1]]")
    key = new_key("acme")
    own = {"task": "For acme. [[job=acme fan=1]]"}
    fleet.http.post("/v1/jobs", json=own, headers={"Authorization": f"Bearer {key}"})
    page.goto("/")
    for given in "sb_wrong", key:
        page.get_by_label("API key").fill(given)
        page.keyboard.press("Enter")
        if given != key:
            expect(page.get_by_role("dialog")).to_contain_text("unknown or revoked")
    expect(region(page, "Spend of acme")).to_be_visible()
    expect(page.locator(".job .task")).to_have_text([own["task"]])
    page.locator(".job").click()
    expect(region(page, "Timeline")).to_contain_text("Job succeeded")
    assert key not in "".join([page.url, *page.requested, str(page.context.storage_state())])

    button(page, "Forget key").click()
    expect(page.get_by_label("API key")).to_be_focused()


def test_page_says_what_the_key_may_not_do(page, fleet, new_key):
    fleet.meter.script = in_turn(attempt=[calling(call("send", line="Pay."))])
    id = waiting(fleet, "Pay. [[job=rights fan=1]]")
    submitter, approver = new_key("default"), new_key("default", approver=True)
    lawyer = new_key("default", approver=True, teams=["legal"])
    card = page.locator(".approval")

    def enter(key):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    page.goto(f"/#/approvals?job_id={id}")
    enter(approver)
    expect(button(card, "Approve")).to_be_enabled()
    for key, why in (submitter, "--tenant default --approver"), (lawyer, "default, only: legal"):
        button(page, "Forget key").click()
        enter(key)
        expect(card.locator(".note")).to_contain_text(why)
        expect(button(card, "Approve")).to_be_disabled()

    page.get_by_role("link", name="one job").click()
    button(page, "Cancel").click()
    expect(page.locator(".controls")).to_contain_text("You cannot resume this job.")
    expect(button(page, "Resume")).to_be_disabled()
    page.get_by_role("link", name="New job").click()
    expect(page.get_by_label("Team").locator("option")).to_have_text(["legal"])
    rival = {"Authorization": f"Bearer {new_key('rival')}"}
    assert fleet.http.get(f"/page/jobs/{id}/caps", headers=rival).status_code == 404


def type_number(page, label, text):
    """Key by key, and then the wheel turns over it. Returns what stands beneath the field."""
    box = page.get_by_label(label)
    box.clear()
    box.press_sequentially(text)
    box.hover()
    page.mouse.wheel(0, -100)
    return page.locator(".field", has=box).locator(".reading")


def test_caps_take_a_decimal_comma_ignore_the_wheel_and_show_old_and_new(page, fleet):
    page.goto("/#/new")
    page.get_by_label("Task").fill("Write. [[job=comma fan=1 reject=9]]")
    expect(type_number(page, "Cap in dollars", "0,50")).to_have_text("From $2.00 to $0.50")
    expect(type_number(page, "Cap in tokens", "90,000")).to_have_text("From 500,000 to 90,000")
    expect(type_number(page, "Deadline", "600,5")).to_have_text("10 min 0 s")
    button(page, "Submit job").click()
    expect_status(page, "waiting")
    id = page.url.rpartition("/")[2]
    request = fleet.job(id)["request"]
    assert request["budget"] == {"max_cost_usd": 0.5, "max_total_tokens": 90_000}
    assert request["deadline_seconds"] == 600.5

    button(page, "Cancel").click()
    button(page, "Resume").click()
    expect(type_number(page, "Cap in dollars", "0,75")).to_have_text("From $0.50 to $0.75")
    button(page, "Resume job").click()
    page.get_by_role("link", name="Decide now").click()
    caps = page.get_by_text("Raise the job's caps")
    caps.click()
    reading = type_number(page, "Cap in dollars", "1,000")
    caps.click()
    button(page, "Approve").click()
    expect(reading).to_be_visible()
    expect(reading).to_have_text("1,000 has two readings. Write 1000 or 1.000.")
    expect(type_number(page, "Cap in dollars", "$1,5")).to_have_text("From $0.75 to $1.50")
    button(page, "Approve").click()
    expect(page.locator(".outcome")).to_contain_text("approved")
    [decision] = fleet.events(id, "decision")
    assert decision["data"]["budget"] == {"max_cost_usd": 1.5}


def test_job_is_not_submitted_with_a_number_that_cannot_be_read(page, fleet):
    page.goto("/#/new")
    page.get_by_label("Task").fill("Never.")
    unreadable = {
        "Cap in dollars": ["1,000", "1.000,50", "-1", "1e3"],
        "Cap in tokens": ["1,5", "0"],
        "Deadline": ["3,600"],
    }
    for label, texts in unreadable.items():
        box = page.get_by_label(label)
        for text in texts:
            box.fill(text)
            box.press("Enter")
            expect(page.locator(".reading .fault")).to_contain_text("Write")
        box.clear()
    assert f"{fleet.url}/v1/jobs" not in page.requested


def test_job_is_submitted_cancelled_and_resumed_by_keyboard(page, fleet):
    page.goto("/#/new")
    tab_to(page, page.get_by_label("Task"))
    page.keyboard.type("[[job=keys fan=1]]")
    with fleet.meter.hold(job="keys", role="attempt"):
        tab_to(page, button(page, "Submit job"))
        page.keyboard.press("Enter")
        expect(node(page, "t1")).to_contain_text("running")
        tab_to(page, button(page, "Cancel"))
        page.keyboard.press("Enter")
        expect_status(page, "cancelled")
    tab_to(page, button(page, "Resume"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Cap in dollars")).to_be_focused()
    page.keyboard.press("Enter")
    expect(region(page, "Timeline")).to_contain_text("Job succeeded")
    tab_to(page, node(page, "t1"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("accepted with 9/10")).to_be_visible()


def test_jobs_are_filtered_and_paged(page, fleet):
    jobs = [{"task": f"Number {n}."} for n in range(27)]
    fleet.post("/v1/jobs/batch", {"jobs": jobs, "batch": "held", "max_cost_usd": 0})
    page.goto("/#/jobs")
    for label, codes in ("Status", JobStatus), ("Reason", ReasonCode):
        offered = page.get_by_label(label).evaluate("box => [...box.options].map(o => o.value)")
        assert set(offered) == {"", *codes}
    page.get_by_label("Batch").fill("held")
    page.get_by_label("Status").select_option("queued")
    button(page, "Filter").click()
    expect(page.locator(".job")).to_have_count(25)
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".job .task")).to_have_text(["Number 1.", "Number 0."])
    page.get_by_label("Status").select_option("failed")
    button(page, "Filter").click()
    expect(page.get_by_text("No jobs to show.")).to_be_visible()
    fleet.post("/v1/jobs/cancel", {"filter": {"batch": "held"}})


def test_no_view_scrolls_sideways_on_a_phone(page, fleet):
    plan = [subtask(f"t{n}", after=["t1"] * (n > 1), instruction="w" * 200) for n in range(1, 5)]
    id = waiting(fleet, f"{'W' * 300} [[job=phone reject=9]]", plan=plan)
    page.set_viewport_size(PHONE)
    views = {
        "": r"of \$25\.00.*agent\.writer.*available",
        "jobs": "WWW",
        "new": "Submit job",
        f"jobs/{id}": "Job waiting",
        "approvals": "Attempt 3",
    }
    for view, text in views.items():
        page.goto(f"/#/{view}")
        expect(page.locator("main")).to_contain_text(re.compile(text))
        assert overflow(page) == 0, view
        assert "`" not in page.locator("main").inner_text(), view
    spilling = "all => all.filter(each => each.scrollHeight > each.clientHeight).length"
    assert page.locator(".choices button").evaluate_all(spilling) == 0
    fleet.post(f"/v1/jobs/{id}/cancel")


def test_page_says_when_the_api_is_away_and_a_job_sent_again_keeps_its_key(page, fleet):
    page.goto("/#/new")
    page.get_by_label("Task").fill("Again. [[job=again fan=1]]")
    fleet.stop(fleet.api)
    try:
        with page.expect_request("**/v1/jobs") as lost:
            button(page, "Submit job").click()
        expect(page.locator("form .fault")).to_contain_text("it will not run twice")
        expect(page.locator("#trouble")).to_contain_text("The API is not answering.")
    finally:
        [fleet.api] = fleet.start("api")
    expect(page.locator("#trouble")).to_be_empty()
    with page.expect_request("**/v1/jobs") as again:
        button(page, "Submit job").click()
    expect_status(page, "succeeded")
    assert again.value.headers["idempotency-key"] == lost.value.headers["idempotency-key"]
    page.errors[:] = [each for each in page.errors if "net::ERR_" not in each]


def test_unknown_job_is_named_with_the_command_that_lists_them(page):
    page.goto("/#/jobs/missing")
    expect(page.locator("#trouble")).to_contain_text("There is no job 'missing'.")
    expect(page.locator("#trouble code")).to_have_text("shiftboss jobs")
    page.goto("about:blank")
    page.errors[:] = [each for each in page.errors if "404" not in each]


def test_amounts_under_a_dollar_line_up(page):
    page.goto("/")
    write = "async all => all.map((await import('/page/format.js')).dollars)"
    shown = page.evaluate(write, [0, 0.5, 0.012, 0.0064, 0.00002, 1234.567])
    assert shown == ["$0.00", "$0.50", "$0.0120", "$0.0064", "$0.000020", "$1,234.57"]


def test_page_comes_under_a_strict_policy_and_only_its_files_are_served(fleet):
    policy = fleet.http.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert fleet.http.get("/page/missing.js").json()["code"] == "not_found"


def test_routes_page_runs_no_altered_script_beside_the_key(tab, fleet):
    altered = {"body": "window.ran = 1", "headers": {"Access-Control-Allow-Origin": "*"}}
    with open_tab(tab.context.browser, fleet.url) as page:
        page.route("https://**/*", lambda route: route.fulfill(**altered))
        page.goto("/docs")
        assert any(url.endswith(".js") for url in page.requested)
        assert page.evaluate("() => window.ran") is None
        expect(page.get_by_role("link", name="openapi.json")).to_be_visible()
