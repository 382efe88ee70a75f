"""Who may do what: the token that only looks, and names from the plant's sign-on."""

import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from tagcast.config.page import PageConfig
from tagcast.errors import UserError
from tagcast.page.guard import AccessGuard
from tests.page.site import TOKEN, make_plant, running, warm_up
from tests.page.test_server import DATA

VIEW_TOKEN = "a-token-that-only-looks"
FULL, VIEW = ({"Authorization": f"Bearer {each}"} for each in (TOKEN, VIEW_TOKEN))


@pytest.fixture
def page(token, monkeypatch):
    monkeypatch.setenv("VIEW_TOKEN", VIEW_TOKEN)
    return token | {"view_token": {"env": "VIEW_TOKEN"}, "user_header": "X-User"}


@pytest.fixture
def guarded(tmp_path, page):
    with running(warm_up(make_plant(tmp_path, page))) as site:
        site.feed()
        yield site


def names(site):
    return site.service.history.audit("y", 9)["who"]


@pytest.mark.parametrize("key", ["view_token", "user_header"])
def test_neither_key_goes_without_the_token(page, key):
    with pytest.raises(ValidationError, match="expected `token` beside"):
        PageConfig.model_validate({key: page[key]})


@pytest.mark.parametrize(("given", "words"), [(TOKEN, "the same as `token`"), ("short", "16 or more")])
def test_a_view_token_must_be_long_and_its_own(page, monkeypatch, given, words):
    monkeypatch.setenv("VIEW_TOKEN", given)
    with pytest.raises(UserError, match=words):
        AccessGuard(None, PageConfig.model_validate(page))


def test_a_viewer_may_look_and_ask_and_is_offered_no_change(guarded, open_tab):
    assert {guarded.request(path, VIEW, sensor="y").status for path in DATA} == {200}
    what_if = '{"sensor": "y", "inputs": {"a": 10.0}}'
    assert guarded.request("/api/what-if", VIEW | {"Content-Type": "application/json"}, what_if).status == 200
    assert [guarded.act("pause", VIEW | more).status for more in ({}, {"X-User": "boss"})] == [403, 403]
    assert names(guarded) == []
    tab = open_tab(f"{guarded.url}#sensor=y", extra_http_headers=VIEW)
    expect(tab.locator("#clock")).to_contain_text("View only")
    assert set(tab.locator(":is(#results, #learning, #value) button:visible").all_inner_texts()) == {
        "Why it moved",
        "What if",
    }


def test_the_audit_trail_has_the_name_from_the_sign_on(guarded, open_tab):
    assert guarded.act("pause", {"X-User": "anyone"}).status == 401
    unnamed = [{}, {"X-User": " "}, {"X-User": "x" * 101}, {"X-User": "own", "x-user": "the proxy's"}]
    assert {guarded.act("pause", FULL | headers).status for headers in unnamed} == {403}
    assert guarded.act("pause", FULL | {"X-User": "Müller".encode()}, who="someone else").status == 200
    tab = open_tab(f"{guarded.url}#sensor=y", extra_http_headers=FULL | {"X-User": "shift-b"})
    tab.get_by_role("button", name="Resume learning").click()
    expect(tab.locator("dialog [name=who]")).to_have_value("shift-b")
    expect(tab.locator("dialog [name=who]")).not_to_be_editable()
    tab.locator("dialog").get_by_role("button", name="Resume").click()
    expect(tab.locator("#audit")).to_contain_text("Resumed")
    assert names(guarded) == ["Müller", "shift-b"]
