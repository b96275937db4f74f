from dataclasses import replace

import numpy as np
import pytest

from dosevox import Grid, Volume
from dosevox.report.blocks import Section
from dosevox.report.page import write_page
from dosevox.report.study.document import write_report
from dosevox.report.study.pictures import viewer
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.sections.regions import region_blocks
from tests.report.made_result import GRID, IDS, PEAK_MM, TROUGH_MM, made_result

RESULT = made_result()
PLANES = ("axial", "coronal", "sagittal")
# The share of a canvas that is orange to yellow, and the middle of that part on the page.
WARM_PART = """canvas => {
  const { width, height } = canvas, box = canvas.getBoundingClientRect();
  const copy = new OffscreenCanvas(width, height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, width, height);
  let n = 0, x = 0, y = 0;
  for (let i = 0; i < width * height; i++) {
    if (data[4 * i] - data[4 * i + 2] > 60) n++, (x += i % width), (y += Math.floor(i / width));
  }
  const scale = box.width / width / n;
  return [n / width / height, box.x + x * scale, box.y + y * scale];
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(RESULT, tmp_path_factory.mktemp("report"))


def viewer_page(result, folder):
    sections = [Section("Viewer", viewer.viewer_blocks(Scene.of(result)))]
    return write_page(folder / "viewer.html", title="", sections=sections)


def canvas(page, plane):
    return page.locator(f"#viewer-{plane} canvas")


def warm_part(page, plane):
    return canvas(page, plane).evaluate(WARM_PART)


def picture(page, plane):
    return canvas(page, plane).evaluate("canvas => canvas.toDataURL()")


def values(page):
    texts = page.locator("#viewer-values dt, #viewer-values dd").all_text_contents()
    return dict(zip(texts[::2], texts[1::2], strict=True))


def position(page):
    return tuple(int(part) for part in values(page)["Position (mm)"].split(","))


def nearer_mark(page, plane, marks):
    _, x, y = warm_part(page, plane)

    def distance(mark):
        box = page.locator(f"#viewer-{plane}").get_by_text(mark, exact=True).bounding_box()
        return np.hypot(box["x"] + box["width"] / 2 - x, box["y"] + box["height"] / 2 - y)

    return min(marks, key=distance)


def test_a_region_on_the_patients_left_is_on_the_side_marked_l(open_page, report):
    page = open_page(report)
    assert nearer_mark(page, "axial", "RL") == nearer_mark(page, "coronal", "RL") == "L"
    assert nearer_mark(page, "axial", "AP") == nearer_mark(page, "sagittal", "AP") == "P"
    assert nearer_mark(page, "coronal", "SI") == nearer_mark(page, "sagittal", "SI") == "S"
    assert page.locator("#viewer-axial .mark.right").text_content() == "L"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.parametrize(("side", "mark"), [("left", "Ipsi"), ("right", "Contra")])
def test_a_mirrored_study_marks_the_treated_side(open_page, tmp_path, side, mark):
    page = open_page(viewer_page(made_result(mirrored=side), tmp_path))
    assert nearer_mark(page, "coronal", ["Ipsi", "Contra"]) == mark


def test_values_under_the_cursor_are_those_of_the_maps(open_page, report):
    page = open_page(report)
    assert position(page) == PEAK_MM
    _, x, y = warm_part(page, "coronal")
    seen = set()
    for shift in (-17, 0, 11, 23):
        page.mouse.move(x + shift, y - shift)
        shown, voxel = values(page), tuple(np.rint(GRID.to_index(position(page))).astype(int))
        seen.add(voxel)
        for title, name, tolerance in [
            ("Mean dose", "mean_dose", 0.051),
            ("Test statistic t", "t", 0.0051),
            ("Odds ratio per Gy", "odds_ratio", 0.002),
            ("TFCE p", "p_tfce", 0.06 * RESULT.maps["p_tfce"].array[voxel]),
        ]:
            expected = pytest.approx(RESULT.maps[name].array[voxel], abs=float(tolerance))
            assert float(shown[title].split()[0]) == expected
        assert shown["Structures"] == "lung_left"
    assert len(seen) == 4
    canvas(page, "coronal").hover(position={"x": 3, "y": 3})
    assert values(page)["Mean dose"] == "–"


def test_the_default_threshold_shows_exactly_the_region(open_page, report):
    page = open_page(report)
    box = Scene.of(RESULT).box
    plane = RESULT.regions["tfce"].array[box[0], round(GRID.to_index(PEAK_MM)[1]), box[2]]
    assert warm_part(page, "coronal")[0] * plane.size == pytest.approx(plane.sum(), abs=1.5)


def test_planes_are_linked(open_page, report):
    page = open_page(report)
    before = {plane: picture(page, plane) for plane in PLANES}
    canvas(page, "axial").click(position={"x": 60, "y": 60})
    page.mouse.move(0, 0)
    x, y, z = position(page)
    assert (x < 0, y < 0, z) == (True, True, PEAK_MM[2])
    assert page.locator("#viewer-sagittal .slice").text_content() == f"x = {x} mm"
    assert all(picture(page, plane) != before[plane] for plane in PLANES)
    page.keyboard.press("ArrowUp")
    assert position(page) == (x, y, z + 8)
    canvas(page, "axial").dispatch_event("wheel", {"deltaY": 100})
    assert position(page) == (x, y, z)


def test_each_control_works(open_page, report):
    page = open_page(report)
    share = warm_part(page, "axial")[0]
    page.locator("#viewer-threshold").fill("2")
    assert page.locator("#viewer-level").text_content() == "p ≤ 0.010"
    assert 0 < warm_part(page, "axial")[0] < share
    pictures = [picture(page, "axial")]
    for act in [
        lambda: page.select_option("#viewer-layer", "mean_dose"),
        lambda: page.select_option("#viewer-layer", "odds_ratio"),
        lambda: page.select_option("#viewer-window", "Bone"),
        lambda: page.locator("#viewer-opacity").fill("0.2"),
        lambda: page.get_by_label("lung_right").uncheck(),
        lambda: page.get_by_label("TFCE region", exact=True).check(),
    ]:
        act()
        pictures.append(picture(page, "axial"))
    assert len(set(pictures)) == len(pictures)
    page.select_option("#viewer-cluster", index=2)
    assert position(page) == TROUGH_MM
    assert page.input_value("#viewer-layer") == "odds_ratio"
    canvas(page, "axial").press("ArrowUp")
    assert page.input_value("#viewer-cluster") == ""
    page.select_option("#viewer-cluster", index=2)
    assert position(page) == TROUGH_MM


def test_tables_sort_by_number(open_page, report):
    page = open_page(report)
    page.locator("nav").get_by_text("Regions").click()
    table = page.locator("table", has_text="Mann-Whitney p").first
    volumes = sorted(region["volume_cc"] for region in RESULT.summary["regions"].values())
    for expected in (volumes, volumes[::-1]):
        table.get_by_text("Size (cc)").click()
        cells = table.locator("td:nth-child(2)").all_text_contents()
        assert [float(c.replace(",", "")) for c in cells] == pytest.approx(expected, rel=0.01)


def test_without_a_region_the_viewer_shows_the_effect(open_page, tmp_path):
    page = open_page(viewer_page(made_result(found=False), tmp_path))
    assert page.input_value("#viewer-layer") == "odds_ratio"
    assert page.is_disabled("#viewer-cluster")


def test_maps_beyond_the_budget_are_thinned_around_the_peak(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "BUDGET_BYTES", 60_000)
    page = open_page(viewer_page(RESULT, tmp_path))
    assert page.get_by_text("shows one voxel in 2").count() == 1
    assert position(page) == PEAK_MM
    assert values(page)["Test statistic t"] == "7.00"


def test_markup_in_names_stays_text(open_page, tmp_path):
    markup = '</script><b id="planted">x</b>&amp;$\\x{$'
    ids = [f"{markup}{patient}" for patient in IDS]
    result = made_result(ids=ids, column=markup, organ=f"heart{markup}")
    page = open_page(write_report(result, tmp_path))
    assert page.locator("#planted").count() == 0
    assert markup in page.title()
    assert f"heart{markup}" in page.locator("#viewer-outlines label").all_text_contents()
    assert ids[0] in page.locator("td").all_text_contents()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_half_millimetres_round_alike_in_the_viewer_and_the_tables(open_page, tmp_path):
    grid = Grid.aligned(GRID.shape, GRID.spacing_mm, GRID.affine[:3, 3] + 0.5)
    parts = {
        part: {name: Volume(image.array, grid) for name, image in getattr(RESULT, part).items()}
        for part in ("maps", "regions", "template", "structures")
    }
    clusters = RESULT.tables["clusters"].copy()
    clusters[["x_mm", "y_mm", "z_mm"]] += 0.5
    result = replace(RESULT, **parts, tables={"clusters": clusters})
    blocks = [*viewer.viewer_blocks(Scene.of(result)), region_blocks(result)[-1]]
    page = open_page(write_page(tmp_path / "a.html", title="", sections=[Section("A", blocks)]))
    for index in (0, 1):
        page.select_option("#viewer-cluster", index=index + 1)
        cells = page.locator("tbody tr").nth(index).locator("td").all_text_contents()
        assert position(page) == tuple(map(int, cells[6:9]))


def test_the_keyboard_moves_the_cross_and_the_readout_says_whose_it_is(open_page, report):
    page, (x, y, z) = open_page(report), PEAK_MM
    page.locator("#viewer-save").press("Tab")
    for key, expected in [
        ("Shift+ArrowRight", (x + 6, y, z)),
        ("Shift+ArrowUp", (x + 6, y - 6, z)),
        ("PageDown", (x + 6, y - 6, z - 40)),
        ("Home", PEAK_MM),
    ]:
        page.keyboard.press(key)
        assert (position(page), page.inner_text("#viewer-at")) == (expected, "At the cross")
    canvas(page, "axial").hover(position={"x": 60, "y": 60})
    pointed = position(page)
    canvas(page, "axial").dispatch_event("wheel", {"deltaY": 100})
    assert position(page) == (*pointed[:2], z - 8)
    assert page.inner_text("#viewer-at") == "At the pointer"


def test_scales_mark_the_level_and_their_caps_and_the_threshold_resets(open_page, report):
    page = open_page(report)
    assert page.locator("#viewer-ticks span").all_text_contents().count("0.05") == 2
    page.locator("#viewer-threshold").fill("2")
    page.click("#viewer-reset")
    assert page.inner_text("#viewer-level") == "p ≤ 0.050"
    page.select_option("#viewer-layer", "odds_ratio")
    assert page.locator("#viewer-ticks span").last.text_content().startswith("≥ ")
    colours = page.locator("#viewer-outlines input").evaluate_all(
        "boxes => boxes.map(box => box.style.accentColor)"
    )
    assert len(set(colours)) == len(colours) == 6
