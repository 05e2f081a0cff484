"""Redraws the picture of a report that the README shows: `make report-picture`."""

import io
import shutil
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import alluvion.dataflow as df
from examples.systolic import systolic

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
OFFLINE = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@contextmanager
def chromium():
    """The system's headless browser."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        raise RuntimeError("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-lcd-text", *OFFLINE.split()]
        with playwright.chromium.launch(executable_path=path, args=flags) as browser:
            yield browser


def main() -> None:
    module = df.build(systolic, target="timed")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        page.set_content(module.report().html)
        height = page.locator("#occupancy").bounding_box()["y"] - 10
        clip = {"x": 0, "y": 0, "width": 1000, "height": height}
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True, clip=clip)))
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
