"""The pages, in headless Chromium."""

import importlib.util
import math

import pytest
from IPython.core.formatters import DisplayFormatter

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, int32
from alluvion.search import Exploration, Point
from examples.systolic import subtract_mean, systolic
from tests.report import designs
from tests.report.designs import ran
from tools.report_picture import chromium

HOSTILE = "</pre></title><script>document.title='hit'</script><img src=x>&lt;"
# Pairs of visible texts in one picture that overlap, and texts that leave their picture.
COLLISIONS = """() => [...document.querySelectorAll('svg.graph, svg.plot')].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll('text')]
        .map(text => [text, text.getBoundingClientRect()]);
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
    return texts.filter(([text, box], n) => box.width && (
        box.left < frame.left - 1 || box.right > frame.right + 1
        || texts.slice(0, n).some(([, other]) => overlap(box, other))
    )).map(([text]) => text.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails the test if a page asks for anything, or logs an error."""
    page, trouble = browser.new_page(), []
    page.route("**/*", lambda route: (trouble.append(route.request.url), route.abort()))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    yield page
    page.close()
    assert trouble == []


def brightness(page, property):
    colour = page.evaluate(f"getComputedStyle(document.body).{property}")
    return sum(map(int, colour[4:-1].split(","))) / 765


def check_readable(page, html):
    page.set_content(html)
    for width, scheme in [(1200, "light"), (360, "dark")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(COLLISIONS) == []
        contrast = brightness(page, "backgroundColor") - brightness(page, "color")
        assert contrast > 0.7 if scheme == "light" else contrast < -0.7


def cells(page, section):
    rows = page.locator(f"#{section} tbody tr").all()
    return [row.locator("td").all_text_contents() for row in rows]


def test_a_large_array_stays_small_and_readable(page):
    module = df.build(systolic, target="timed")
    html = module.report().html
    assert len(html) < 40_000
    check_readable(page, html)
    sections = page.locator("h2").all_text_contents()
    assert sections == ["Bottleneck", "Dataflow", "Timeline", "Occupancy", "Loops", "Resources"]
    assert page.locator("mark").text_content().strip() == "for k in range(K):"
    names = page.locator(".node .name:visible").all_text_contents()
    assert names == ["feed_row ×32", "feed_column ×32", "cell 32×32"]
    total, *parts = [[int(n.replace(",", "")) for n in row[1:]] for row in cells(page, "resources")]
    assert total[0] == module.resources.lookup_tables and total[2] == 1024
    assert total == [sum(column) for column in zip(*parts, strict=True)]
    page.set_viewport_size({"width": 1200, "height": 800})
    assert page.locator("main").bounding_box()["height"] < 1800


def test_the_page_shows_what_the_simulator_recorded(page):
    module = ran(designs.recurrence)
    check_readable(page, module.report().html)
    colours = page.locator(".node:visible").evaluate_all(
        "nodes => nodes.map(node => [node.querySelector('.name').textContent,"
        " ...[...node.querySelectorAll('rect')].map(rect => rect.getAttribute('class')),"
        " node.querySelector('[opacity]').getAttribute('opacity') > 0.2])"
    )
    assert [
        (name, "blamed" in frame, strong and tint) for name, frame, tint, strong in colours
    ] == [
        ("load_0", False, "full"),
        ("smooth_0", True, False),
        ("store_0", False, "empty"),
    ]
    streams = {each.name: [f"{each.peak}", f"{each.depth}"] for each in module.profile.streams}
    assert {row[0]: row[1:3] for row in cells(page, "occupancy")} == streams

    slow = max(module.loops, key=lambda loop: loop.interval)
    _, interval, cause, depth, trips, cycles, _ = cells(page, "loops")[0]
    assert (int(interval), int(depth), int(trips)) == (slow.interval, slow.depth, slow.trips)
    assert cycles == f"{slow.depth + (slow.trips - 1) * slow.interval:,}" and "level" in cause

    # The painted share of each row of the timeline.
    painted = page.locator("#timeline path.busy").evaluate_all(
        """paths => paths.map(path => {
            let inside = 0;
            for (let x = 0.5; x < 240; x++) for (let y = 0.5; y < 20; y++)
                inside += path.isPointInFill(new DOMPoint(x, y));
            return inside / 4800;
        })"""
    )
    names = page.locator("#timeline .name").all_text_contents()
    busy = [module.profile.kernels[name].busy / module.cycles for name in names]
    assert painted == pytest.approx(busy, abs=0.03)


@pytest.mark.parametrize(
    "design",
    [designs.bypass(), designs.feedback, subtract_mean, designs.plain, designs.within_a_kernel],
    ids=["bypass", "feedback", "deadlock", "plain", "nested"],
)
def test_other_designs_are_readable(design, page):
    report = ran(design).report()
    check_readable(page, report.html)
    assert page.locator(".headline").text_content() == report.bottleneck.text.replace("`", "")


def test_a_long_pipeline_is_drawn_around_its_bottleneck(page):
    kernels = [
        f"    @df.kernel(mapping=[1])\n    def stage_{n}():\n"
        f"        for i, j in allo.grid(500, {99 if n == 50 else 1}):\n            if j == 0:\n"
        + (f"                x: int32 = link[{n - 1}].get()\n" if n else "")
        + (f"                link[{n}].put(i)\n" if n < 69 else "")
        for n in range(70)
    ]
    source = "@df.region()\ndef long():\n    link: Stream[int32, 2][69]\n" + "".join(kernels)
    names = {"df": df, "Stream": Stream, "int32": int32}
    check_readable(page, allo.customize(source, global_vars=names).build("timed").report().html)
    assert page.locator(".node:has(.blamed) .name:visible").text_content() == "stage_50_0"
    assert "Not drawn: 38 kernels" in page.locator("#graph").text_content()
    assert page.locator("#timeline .name:visible").count() < 20
    assert page.locator("#timeline .name").count() == 70


def test_a_users_text_stays_text(page, tmp_path):
    path = tmp_path / "<img src=x>&amp;.py"
    line = f"for i in range(9):  # {HOSTILE}"
    source = f"from alluvion.ir.types import int32\ndef 核(A: int32[9]):\n  {line}\n    A[i] = i\n"
    path.write_text(source, encoding="utf-8")
    specification = importlib.util.spec_from_file_location("hostile", path)
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    page.set_content(ran(module.核).report().html)
    assert page.locator("mark").text_content().strip() == line
    assert page.locator("figcaption").text_content() == f"{path.name}, line 3"
    assert (page.title(), page.locator("script, img").count()) == ("核", 0)

    points = [
        Point({HOSTILE: HOSTILE}, {"cycles": 1, f"x{HOSTILE}": 2}, None, "", 0, False),
        Point({HOSTILE: 1}, {}, HOSTILE, "", 0, False),
    ]
    page.set_content(Exploration(HOSTILE, points, ["cycles", f"x{HOSTILE}"]).html)
    assert page.locator(".failure").text_content() == HOSTILE
    assert (page.title(), page.locator("script, img").count()) == (f"Search of {HOSTILE}", 0)


def test_a_notebook_shows_the_whole_page(page):
    report = ran(designs.feedback).report()
    shown, _ = DisplayFormatter().format(report)
    assert shown["text/plain"] == str(report)
    page.set_content(f"<h2>Notebook</h2>{shown['text/html']}")
    inner = page.frame_locator("iframe").locator("html")
    assert "feedback loop" in inner.text_content()
    height = inner.evaluate("page => page.offsetHeight")
    page.wait_for_function(
        f"Math.abs(document.querySelector('iframe').offsetHeight - {height}) < 5"
    )
    assert page.evaluate("getComputedStyle(document.querySelector('h2')).fontSize") == "24px"


def test_the_front_is_plotted(page):
    measures = [
        {"cycles": 10**6 // lanes, "lookup_tables": 90 * bits * lanes, "error": 2.0**-bits + waste}
        for bits in (4, 8, 16)
        for lanes in (1, 4, 16)
        for waste in (0, 0.5)
    ] + [
        {"cycles": 2 * 10**6, "lookup_tables": 10**4, "error": odd} for odd in (math.nan, math.inf)
    ]
    points = [Point({"n": n}, row, None, "", 0, False) for n, row in enumerate(measures)]
    results = Exploration("design", points, None)
    check_readable(page, results.html)
    assert page.locator("svg.plot").count() == 3
    plot = page.locator("svg.plot").first
    front = {f"n={point['n']}" for point in results.pareto()}
    assert set(plot.locator("circle.front").all_text_contents()) == front and len(front) == 9
    places = plot.locator("circle").evaluate_all(
        "dots => dots.map(dot => [+dot.textContent.slice(2), dot.cx.baseVal.value])"
    )
    cycles = [measures[n]["cycles"] for n, _ in sorted(places, key=lambda place: place[1])]
    assert cycles == sorted(cycles)
