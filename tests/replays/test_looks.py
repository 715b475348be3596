"""Where Chromium draws things, and whether a viewer could read them."""

import io

import numpy as np
import pytest
from matplotlib.image import imread

import rlsim
from tests.control.examples import listed
from tests.replays.helpers import LECTURE, READ, number, scrub, walker

pytestmark = pytest.mark.xdist_group("browser")

PHONE, PROJECTOR = (390, 844), (1280, 720)


@pytest.fixture(scope="module")
def cliff():
    return rlsim.replay("cliff", ["sarsa", "q-learning"], episodes=30, skip=29).html


def style(page, selector, name):
    return page.locator(selector).first.evaluate(f"(node) => getComputedStyle(node).{name}")


def pixels(page, box):
    return imread(io.BytesIO(page.screenshot(clip=box)))[..., :3]


def contrast(page, locator):
    """Between its text and the commonest colour behind it, by the measure of the WCAG."""
    seen = pixels(page, locator.bounding_box()).reshape(-1, 3)
    colours, counts = np.unique(seen, axis=0, return_counts=True)
    text = locator.evaluate("(node) => getComputedStyle(node).color.match(/\\d+/g).map(Number)")
    pair = np.array([colours[counts.argmax()], np.divide(text, 255)])
    linear = np.where(pair <= 0.04045, pair / 12.92, ((pair + 0.055) / 1.055) ** 2.4)
    luminances = linear @ [0.2126, 0.7152, 0.0722] + 0.05
    return luminances.max() / luminances.min()


def test_the_learner_that_blows_up_is_named_and_drawn_higher(open_page):
    learners = [rlsim.learner("linear-td", alpha=0.05), rlsim.learner("tdc", alpha=0.005)]
    page = open_page(rlsim.replay("baird", learners, steps=200).html)
    scrub(page, 70)
    td, tdc, _ = page.evaluate(READ)
    assert (td["alarm"], tdc["alarm"]) == ("error has grown over 10-fold", "")
    assert "logarithmic" in page.inner_text("figcaption")

    def drawn(chart, point, spacing):
        """The value that a viewer would read off the axis."""
        high, low = spacing([number(text) for text in chart.locator(".axis").inner_text().split()])
        place = chart.locator("path.values").get_attribute("d").split("L")[point]
        return high + (low - high) * float(place.split(",")[1]) / 1000

    for shown, panel in zip((td, tdc), page.locator(".learner").all(), strict=True):
        error = np.exp(drawn(panel.locator("figure .chart"), 70, np.log))
        assert error == pytest.approx(number(shown["error"]), 0.01)
        value = drawn(panel.locator(".board .chart"), 6, np.array)
        assert value == pytest.approx(number(shown["values"][6][1]), 0.01)
    for axes in ("figure .axis", ".board .axis"):
        assert len(set(page.locator(axes).all_inner_texts())) == 1


def test_a_learner_that_blows_up_leaves_the_others_readable(open_page):
    learners = [rlsim.learner("linear-td", alpha=0.05), rlsim.learner("tdc", alpha=0.005)]
    page = open_page(rlsim.replay("baird", learners, steps=200).html)
    scrub(page, 200)
    assert page.inner_text(".board .axis").split() == ["12", "0"]  # the first values and the truth
    heads = [path.get_attribute("d").count("M") for path in page.locator("path.beyond").all()]
    assert heads == [7, 0, 0]
    assert style(page, ".profile", "overflowY") == "hidden"


def test_a_true_value_that_is_0_but_for_rounding_reads_0(open_page):
    page = open_page(rlsim.replay(rlsim.source("random-walk", states=5), "td0", episodes=1).html)
    assert page.evaluate(READ)[-1]["values"][2][1] == "0"


def test_the_ends_of_an_axis_have_the_digits_to_differ(open_page):
    learner = rlsim.learner("td0", alpha=1e-4)
    page = open_page(rlsim.replay(listed(("a", "go", "end", 1)), learner, episodes=1).html)
    assert page.inner_text("figure .axis").split() == ["1", "0.9999"]


def test_an_error_of_0_lies_at_the_foot_of_a_logarithmic_axis(open_page):
    learners = [rlsim.learner("td0", alpha=alpha) for alpha in (1, 5)]
    page = open_page(rlsim.replay(listed(("a", "go", "end", 1)), learners, episodes=4).html)
    assert page.inner_text("figure .axis").split() == ["256", "≤1"]
    assert page.get_attribute("figure .values", "d").endswith("L1000,1000")


@pytest.mark.parametrize(("states", "size"), [(31, PROJECTOR), (19, PHONE)])
def test_the_graphs_cursor_stands_over_the_agents_cell(open_page, states, size):
    walk = rlsim.source("random-walk", states=states, jump=4)
    page = open_page(rlsim.replay(walk, "td-lambda", steps=90).html, *size)
    for frame in range(0, 90, 11):
        scrub(page, frame)
        cursor = page.eval_on_selector(".profile .cursor", "(at) => at.getBoundingClientRect()")
        cell = page.locator(".here").first.bounding_box()
        assert cursor["x"] + cursor["width"] / 2 == pytest.approx(
            cell["x"] + cell["width"] / 2, abs=2
        )
        assert 0 <= cell["y"] - cursor["bottom"] < 20
        assert 0 <= cell["x"] <= size[0] - cell["width"]


@pytest.mark.parametrize(
    ("source", "learner", "heading", "scroll"),
    [
        ("blackjack", "mc", ".heading:text-is('21')", "scrollLeft"),
        (
            rlsim.source("garnet", states=60, actions=6),
            "sarsa",
            ".heading:text-is('1')",
            "scrollTop",
        ),
        (
            rlsim.source("garnet", states=60, actions=6),
            "sarsa",
            ".label:text-is('3')",
            "scrollLeft",
        ),
    ],
    ids=["sums", "actions", "states"],
)
def test_headings_neither_leave_nor_fade_as_a_board_scrolls(
    open_page, source, learner, heading, scroll
):
    page = open_page(rlsim.replay(source, learner, steps=2).html, *PHONE)
    scroller = page.locator(".board .scroller").first

    def scroll_to(offset):
        scroller.evaluate(f"(at) => (at.scrollTo(0, 0), at.{scroll} = {offset}, fadeEdges(at))")
        assert scroller.evaluate(f"(at) => at.{scroll}") == offset

    scroll_to(0)
    box = scroller.locator(heading).first.bounding_box()
    inside = {"x": box["x"] + 2, "y": box["y"] + 2, "width": box["width"] - 5, "height": 12}
    before = pixels(page, inside)
    scroll_to(50)
    assert before.min() < 0.5
    assert (1 - pixels(page, inside)).sum() == pytest.approx((1 - before).sum(), 0.05)


def test_a_number_that_has_scrolled_past_its_minus_sign_is_faint(open_page):
    page = open_page(rlsim.replay("gridworld", "td0", predict="q", steps=1).html, 300, 2000)
    scroller = page.locator(".exact .scroller")
    scroller.evaluate("(at) => (at.scrollLeft = 15, fadeEdges(at))")
    cut, whole = (page.locator(f".exact [data-entry='{state}, left']") for state in (8, 9))
    edge = scroller.bounding_box()["x"]
    assert pixels(page, cut.bounding_box() | {"x": edge, "width": 25}).min() > 0.75
    assert pixels(page, whole.bounding_box()).min() < 0.3


def test_the_cliff_is_legible_on_a_projector_and_grows_with_zoom(open_page, cliff):
    page = open_page(cliff, *PROJECTOR)
    assert style(page, ".now", "fontSize") == "15px"
    assert contrast(page, page.locator(".learner .best").first) > 7
    assert style(page, ".learner .best", "color") == "rgb(255, 255, 255)"
    second = page.locator(".board").nth(1).bounding_box()
    assert second["y"] + second["height"] <= 720
    assert page.eval_on_selector(".board .scroller", "(at) => at.scrollWidth == at.clientWidth")
    for width in (1920, 853, 640):  # zoom narrows the window, as a page measures it
        page.set_viewport_size({"width": width, "height": width * 9 // 16})
        assert style(page, ".now", "fontSize") == "15px"


OVERLAPS = """() => [...document.querySelectorAll(".learner .cell")].flatMap((cell) => {
    const parts = [...cell.querySelectorAll(".arrow, .label, .was, .now, .moved")]
        .filter((node) => node.offsetWidth && (node.textContent || node.matches(".arrow")));
    const inked = (node) => {
        const range = document.createRange();
        range.selectNodeContents(node);
        return (node.textContent ? range : node).getBoundingClientRect();
    };
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    return parts.flatMap((a, i) => parts.slice(0, i).filter((b) => meet(inked(a), inked(b)))
        .map((b) => [a.className, b.className, cell.textContent]));
})"""


@pytest.mark.parametrize(
    ("source", "learner"),
    [
        ("gridworld", "td-lambda"),
        ("maze", "td-lambda"),
        ("cliff", "sarsa"),
        ("random-walk", "td-lambda"),
        (walker(*range(10**7, 10**7 + 5)), "td-lambda"),
    ],
    ids=["roomy", "dense", "compass", "line", "long labels"],
)
def test_no_arrow_label_or_number_lies_on_another(open_page, source, learner):
    page = open_page(rlsim.replay(source, learner, steps=60).html, *PHONE)
    scrub(page, 58)
    assert page.locator(".learner .cell .arrow:visible").count()
    assert page.evaluate(OVERLAPS) == []


def test_a_states_number_is_clear_on_the_strongest_amber(open_page):
    page = open_page(rlsim.replay("gridworld", LECTURE, steps=3, seed=4).html)
    scrub(page, 1)
    assert contrast(page, page.locator(".cell:has(.lit) .label").first) > 7


def test_boards_start_level_under_captions_of_any_length(open_page):
    page = open_page(rlsim.replay("gridworld", ["td0", "td-lambda"], steps=3).html, 840, 720)
    assert page.locator(".settings").last.inner_text().strip().endswith("replacing, not offline")
    assert len({board.bounding_box()["y"] for board in page.locator(".board").all()}) == 1
