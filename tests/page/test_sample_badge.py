from playwright.sync_api import expect

from tests.page.site import PRIMED, RECORD
from tests.support.plant import changed


def test_the_page_asks_for_a_sample_after_a_step(site, open_tab):
    tab = open_tab(site.url)
    expect(tab.locator("#sensors")).to_contain_text("Good")
    expect(tab.locator("#sensors")).not_to_contain_text("Sample due")
    site.feed(6, changed(RECORD, "b", slice(PRIMED, None), RECORD.series["b"].values[PRIMED:] + 4))
    expect(tab.locator("#sensors")).to_contain_text("Sample due")
    tab.get_by_role("link", name="y", exact=True).click()
    expect(tab.locator("#value")).to_contain_text("A lab sample taken now could end this doubt")
