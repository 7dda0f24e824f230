"""The console's pages on a desk in memory. test_incidents.py has it on Kafka."""

import re
from contextlib import contextmanager
from threading import Thread

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from werkzeug.serving import make_server

from streamforest.cli.console.app import make_app
from streamforest.cli.demo.desk import MemoryDesk
from streamforest.job.sections import Incidents
from tests.browser import PHONE, count_drawn_pixels, fits_the_screen, read_plot
from tests.kafka_support import PATIENCE
from tests.streams import Fleet

HOSTILE = "</script><img src=x onerror=alert(1)>'\"*" + "w" * 60
TOKEN = "a token that is long enough"
OWN_PAGE = {"Origin": "http://localhost"}
MUTE = {"pattern": "*", "for": "1h"}


@pytest.fixture
def desk():
    """One host's cpu is too high, and so is the load of four others."""

    def rename(record):
        return record | {"host": HOSTILE if record["host"] == "web-0" else record["host"], "team": "<b>shop"}

    def spoil(record):
        if record["host"] == "web-0":
            return rename(record | {"cpu": 500})
        return rename(record | {"load": record["load"] * (5 if record["host"] > "web-1" else 1)})

    fleet = Fleet(6, tags=["team"])
    return MemoryDesk(fleet.processor.job, b"\n".join(fleet.records(400, rename) + fleet.records(10, spoil)))


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def test_kept_values_are_shown_as_text():
    fleet = Fleet(1, output={"keep": ["note", "order"]})
    odd = {"cpu": 500, "note": "<script>x", "order": {"id": 2**70, "item": "<b>"}}
    records = fleet.records(400) + fleet.records(10, lambda record: record | odd)
    client = make_app(MemoryDesk(fleet.processor.job, b"\n".join(records)), None).test_client()
    link = re.search(r'href="(/incidents?/\w+)"', client.get("/").text)[1]
    text = client.get(link).text
    assert "note=&lt;script&gt;x" in text
    assert f'order={{"id":{2**70},"item":"\\u003cb\\u003e"}}' in text


def test_an_incident_is_plotted_and_answered_on_a_phone(desk, page):
    page.set_viewport_size(PHONE)
    with serving(make_app(desk, None)) as address:
        page.goto(address)
        expect(page.locator("h1")).to_have_text("Open: 2")
        assert fits_the_screen(page)

        page.get_by_text(HOSTILE).click()
        page.wait_for_selector("canvas", timeout=1_000 * PATIENCE)
        plot = read_plot(page.locator("figure").first)
        _, values, lows, highs = plot["data"]
        assert (plot["title"], len(values), values[-1]) == ("cpu", 410, 500)
        assert 5 < lows[399] < 15 < highs[399] < 25
        assert 5 < plot["expected"][0] < 15 < plot["expected"][1] < 25
        assert count_drawn_pixels(page.locator("canvas").first) > 100
        assert (page.locator("h1").inner_text(), page.locator("img").count()) == (HOSTILE, 0)
        assert fits_the_screen(page)

        whole = page.locator("canvas").first.screenshot()
        page.get_by_text("Zoom in").click()
        assert page.locator("canvas").first.screenshot() != whole

        page.get_by_label("Note").nth(1).fill("<img src=x> a test")
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator("main")).to_contain_text("<img src=x> a test")
        assert fits_the_screen(page)
        page.goto(address)
        expect(page.locator("main")).to_contain_text(re.compile("Open: 1.*dismissed as harmless", re.DOTALL))

        page.get_by_role("link", name="Verdicts").click()
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("main")).to_contain_text("undone")
        page.goto(address)
        expect(page.locator("h1")).to_have_text("Open: 2")
        assert all(request.startswith(address) for request in page.requests)


def test_a_fleets_link_leads_through_signing_in_to_its_members(desk, page):
    fleet = next(story for story in desk.stories.by_id.values() if story.members)
    with serving(make_app(desk, TOKEN)) as address:
        page.goto(f"{address}/incidents/{fleet.id}")
        page.get_by_label("token").fill(TOKEN)
        page.get_by_role("button").click()
        expect(page.locator("h1")).to_have_text("4 entities with team=<b>shop: load too high")
        page.wait_for_selector("canvas", timeout=1_000 * PATIENCE)
        assert page.locator("figcaption span").all_inner_texts() == [f"web-{number}: load" for number in range(2, 6)]

        box = page.locator(".u-over").first.bounding_box()
        before = float(page.locator(".plots").get_attribute("data-shown"))
        page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 20, steps=3)
        page.mouse.up()
        assert float(page.locator(".plots").get_attribute("data-shown")) == pytest.approx(before / 4, rel=0.1)

        page.get_by_role("button", name="Accept").click()
        expect(page.locator("main")).to_contain_text("accept web-2, web-3, web-4 and 1 more")
    assert fleet.latest.cause == "accepted"


def test_a_form_on_another_origin_mutes_nothing(desk, page):
    def other_site(_, start):
        start("200 OK", [("Content-Type", "text/html")])
        inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in MUTE.items())
        return [f'<form method="post" action="{address}/mute">{inputs}<button>Go</button></form>'.encode()]

    with serving(make_app(desk, None)) as address, serving(other_site) as other:
        page.goto(other)
        page.get_by_role("button").click()
        expect(page.locator("h1")).to_have_text("Forbidden")
    assert desk.verdicts == {}


def test_only_its_own_pages_may_post(desk):
    client = make_app(desk, None).test_client()
    for headers in ({}, {"Origin": "null"}, {"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert client.post("/mute", data=MUTE, headers=headers).status_code == 403
    assert (client.get("/mute", query_string=MUTE).status_code, desk.verdicts) == (405, {})
    assert client.post("/mute", data=MUTE, headers=OWN_PAGE).status_code == 303
    assert len(desk.verdicts) == 1


def test_only_its_own_host_names_are_answered(desk):
    desk.job = replace(desk.job, incidents=Incidents(console="https://console.example"))
    hosts = ["localhost:1", "127.0.0.1", "[::1]:1", "console.example", "other.example", "127.0.0.1.other.example"]
    for token, statuses in ((None, [200, 200, 200, 400, 400, 400]), (TOKEN, [401, 401, 401, 401, 400, 400])):
        client = make_app(desk, token).test_client()
        assert [client.get("/", headers={"Host": host}).status_code for host in hosts] == statuses


def test_nothing_is_shown_or_done_without_the_token(desk):
    app = make_app(desk, TOKEN)
    client = app.test_client()
    name = next(iter(desk.stories.by_id))
    assert client.post("/sign-in", data={"token": TOKEN + "é"}, headers=OWN_PAGE).status_code == 401
    for rule in app.url_map.iter_rules():
        if rule.endpoint not in ("style", "script"):
            method = "POST" if "POST" in rule.methods else "GET"
            answer = client.open(rule.rule.replace("<name>", name), method=method, data=MUTE, headers=OWN_PAGE)
            assert (answer.status_code, "web-" in answer.text) == (401, False)
    assert desk.verdicts == {}

    cookie = client.post("/sign-in", data={"token": TOKEN}, headers=OWN_PAGE).headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, TOKEN in cookie) == (True, False)
    assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
    for token, status in ((TOKEN, 200), (TOKEN + " no more", 401)):
        other = make_app(desk, token).test_client(use_cookies=False)
        assert other.get("/", headers={"Cookie": cookie.partition(";")[0]}).status_code == status


def test_the_proposed_mute_covers_only_the_entity(desk):
    client = make_app(desk, None).test_client()
    assert "[*]www" in client.get(f"/incidents/{desk.stories.find(HOSTILE).id}").text
    assert "Open: 1" in client.get("/?q=WEB-4").text
    assert "has no incident with this id" in client.get("/incidents/none").text
    assert "positive duration" in client.post("/mute", data=MUTE | {"for": "soon"}, headers=OWN_PAGE).text


@pytest.mark.parametrize(
    ("host", "token", "message"),
    [("192.0.2.1", None, "could mute your pages"), ("127.0.0.1", "short", "16 characters"), ("a b", None, "IP")],
)
def test_it_refuses_to_listen_unsafely(command, tmp_path, monkeypatch, host, token, message):
    """Before it opens any socket."""
    (tmp_path / "job.yaml").write_text("name: a\nfields: [cpu]")
    if token:
        monkeypatch.setenv("STREAMFOREST_CONSOLE_TOKEN", token)
    assert message in command("console", "job.yaml", "--host", host, exit_code=2).stderr
