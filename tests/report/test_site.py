"""A whole study's pages in a browser: links, folds, patients, saving and printing."""

import numpy as np
import pytest
from PIL import Image

import dosevox as dv
from dosevox.report.blocks import Section
from dosevox.report.page import write_page
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.sections.paging import paging_blocks
from tests.report.made_result import IDS, made_result
from tests.report.made_variants import made_wall, save_study, with_views
from tests.report.test_browser import WARM_PART, values

# The paper's width less the margins, in CSS pixels.
PRINTED = {"A4": 687, "Letter": 710}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    save_study(results := tmp_path_factory.mktemp("results"))
    return dv.write_report(dv.load_results(results), tmp_path_factory.mktemp("site"))


def saved(page, button, folder):
    with page.expect_download() as download:
        button.click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def test_each_outcome_leads_to_the_others_by_name(open_page, site):
    page = open_page(site)
    table = page.locator("#section-all-outcomes tbody tr").all_inner_texts()
    assert [row.split("\t")[0] for row in table] == ["Dry mouth", "late #1 effect"]
    assert "No region" in table[1]
    page.locator(".pages a").click()
    assert "“late #1 effect”" in page.locator("h1").inner_text()
    finding = page.locator("#section-finding").inner_text()
    assert "Not shown." in finding and "“event”" not in finding
    page.locator("nav").get_by_text("Registration").click()
    page.get_by_text("first page").click()
    page.wait_for_selector("#patients[data-shown]")
    assert "Dry mouth" in page.title()


def test_the_first_screen_answers_and_the_checks_are_folded(open_page, site):
    page = open_page(site)
    answers = page.locator(".answers").first
    box = answers.bounding_box()
    assert box["y"] + box["height"] < 700
    for part in ["Yes.", "6% of lung_left", "odds by 1.20", "case00 (registration failed)"]:
        assert part in answers.inner_text()
    assert page.get_by_text("Monte Carlo").is_hidden()
    page.locator("#section-tests summary").first.press("Enter")
    assert page.get_by_text("Monte Carlo").is_visible()
    page.locator("nav").get_by_text("Methods").click()
    assert page.locator("ol li").first.text_content().startswith("1. Palma")
    page.set_viewport_size({"width": 420, "height": 800})
    assert page.locator("nav a").first.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


def test_patients_are_paged_worst_first_and_the_table_agrees(open_page, site):
    page = open_page(site)
    page.locator("nav").get_by_text("Registration").click()
    page.wait_for_selector(f"#patients[data-shown={IDS[-1]}]")
    table = page.locator("table", has_text="SD of log Jacobian")
    assert table.locator("td").first.text_content() == IDS[-1]
    coronal = page.locator("#patients-patient canvas").nth(1)
    page.uncheck("#patients-outlines")
    page.locator("#patients").press("ArrowRight")
    page.wait_for_selector(f"#patients[data-shown={IDS[-2]}]")
    (_, x, y), box = coronal.evaluate(WARM_PART), coronal.bounding_box()
    # The dose peaks at x = 78 mm of ±171, and z = 24 mm of ±140.
    assert (x - box["x"]) / box["width"] == pytest.approx(0.5 + 78 / 342, abs=0.02)
    assert (y - box["y"]) / box["height"] == pytest.approx(0.5 - 24 / 280, abs=0.02)
    page.select_option("#patients-choice", index=len(IDS) - 1)
    page.wait_for_selector(f"#patients[data-shown={IDS[0]}]")
    assert "Excluded: registration failed" in page.inner_text("#patients-status")


def test_a_thousand_patients_can_be_paged(open_page, tmp_path):
    ids = [f"p{number}" for number in range(1000)]
    blocks = paging_blocks(Scene.of(with_views(made_result(), ids)))
    path = write_page(tmp_path / "a.html", title="", sections=[Section("A", blocks)])
    assert path.stat().st_size < 10e6
    page = open_page(path)
    page.select_option("#patients-choice", index=999)
    page.wait_for_selector("#patients[data-shown=p0]")


def test_figures_and_the_view_are_saved_for_print(open_page, site, tmp_path):
    page = open_page(site)
    buttons = page.locator("[data-name=region] button")
    with Image.open(saved(page, buttons.first, tmp_path)) as png:
        assert (png.width, round(png.info["dpi"][0])) == (pytest.approx(2880, abs=2), 300)
        with Image.open(site.parent / "figures" / "region.png") as ours:
            shrunk = [np.asarray(i.convert("RGB").resize((96, 32)), float) for i in (png, ours)]
    assert abs(shrunk[0] - shrunk[1]).mean() < 3  # The browser's reading of the SVG, and our PNG.
    svg = saved(page, buttons.last, tmp_path)
    assert svg.read_bytes() == (site.parent / "figures" / "region.svg").read_bytes()
    with Image.open(saved(page, page.locator("#viewer-save"), tmp_path)) as view:
        assert view.width > 2000 and round(view.info["dpi"][0]) == 300
        assert np.asarray(view.convert("L"))[-250:].max() == 255  # Its scale and legend.


@pytest.mark.parametrize("width", PRINTED.values(), ids=PRINTED)
def test_it_prints_whole(open_page, site, width):
    page = open_page(site)
    page.set_viewport_size({"width": width, "height": 950})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    boxes = page.locator("table, img, #viewer, #patients").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect()).map(box => [box.right, box.height])"
    )
    assert len(boxes) > 25
    assert all(right <= width + 0.5 and height > 0 for right, height in boxes)
    assert page.locator("#viewer").bounding_box()["height"] < 950
    assert page.locator("details:not([open])").count() == 0


def test_a_wall_has_one_plane_with_a_readout_and_its_own_words(open_page, tmp_path):
    page = open_page(dv.write_report(made_wall(), tmp_path))
    assert page.locator("#viewer .plane").count() == 1
    page.select_option("#viewer-cluster", index=1)
    shown = values(page)
    assert (shown["Around the wall"], shown["Test statistic t"]) == ("90° (L)", "7.00")
    for _ in range(4):
        page.locator("#viewer .plane canvas").press("ArrowRight")
    assert values(page)["Around the wall"] == "180° (A)"
    captions = " ".join(page.locator("figcaption").all_text_contents())
    assert not any(word in captions for word in ("planes", "voxel", "white", "olume"))
