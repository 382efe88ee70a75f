import pytest

from tests.page.site import ADVICE, SENSOR, TOKEN, make_plant, running, warm_up
from tests.support.browser import browser, open_tab  # noqa: F401


@pytest.fixture
def site(tmp_path):
    with running(warm_up(make_plant(tmp_path, sensors={"y": SENSOR | {"advice": ADVICE, "spec": [40, 60]}}))) as site:
        site.feed()
        yield site


@pytest.fixture
def token(monkeypatch):
    """The `[page]` table that asks for TOKEN."""
    monkeypatch.setenv("PAGE_TOKEN", TOKEN)
    return {"token": {"env": "PAGE_TOKEN"}}
