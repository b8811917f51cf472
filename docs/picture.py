"""Make the manual's pictures again: `python docs/picture.py`. It needs the `dev` extra and Chromium."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

WAKELINE = [sys.executable, "-m", "wakeline"]
PATIENCE_MS = 150_000
QUIET = ["--disable-background-networking", "--disable-component-update"]
SIZE = {"width": 1280, "height": 800}


def passage() -> Image.Image:
    """What the README's first example saves."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*WAKELINE, "simulate", "recording.flac"], cwd=folder, check=True)
        subprocess.run([*WAKELINE, "analyze", "recording.flac", "--plot", "."], cwd=folder, check=True)
        (path,) = Path(folder).glob("*.png")
        return Image.open(path).convert("RGB")


def console() -> Image.Image:
    """The Live view of `wakeline demo`, while two of its simulated vessels pass at once."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        command = [*WAKELINE, "demo", "--console", "--out", Path(folder, "simulated")]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
            try:
                url = next(line for line in demo.stderr if line.startswith("Console:")).split()[1]
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
                page = browser.new_page(viewport=SIZE)
                page.goto(url)
                cards = page.locator(".now .card", has_text="How sure")
                expect(cards.filter(has_text="No AIS")).to_have_count(1, timeout=PATIENCE_MS)
                picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
                # On a busy machine the two may have passed by now, and then the old picture is better.
                expect(cards).to_have_count(2, timeout=500)
            finally:
                demo.terminate()
                sys.stderr.write(demo.stderr.read())
    return picture


if __name__ == "__main__":
    for make in passage, console:
        small = make().quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
        small.save(Path(__file__).with_name(f"{make.__name__}.png"), optimize=True)
