"""Make console.png: the Live view of `wakeline demo`, while two of its simulated vessels pass at once."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 150_000
QUIET = ["--disable-background-networking", "--disable-component-update"]
SIZE = {"width": 1280, "height": 800}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        command = [Path(sys.executable).with_name("wakeline"), "demo", "--console", "--out", Path(folder, "simulated")]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
            try:
                url = next(line for line in demo.stderr if line.startswith("Console:")).split()[1]
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
                page = browser.new_page(viewport=SIZE)
                page.goto(url)
                passages = expect(page.locator(".now .card", has_text="How sure"))
                passages.to_have_count(2, timeout=PATIENCE_MS)
                picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
                # On a busy machine the two may have passed by now, and then the old picture is better.
                passages.to_have_count(2, timeout=500)
            finally:
                demo.terminate()
                sys.stderr.write(demo.stderr.read())
    small = picture.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    small.save(Path(__file__).with_name("console.png"), optimize=True)


if __name__ == "__main__":
    main()
