"""Draws the pages and lines. Done once, so that every engine sees the same pixels."""

import random

from PIL import Image, ImageDraw, ImageFont
from reading import FOLDER, PAGES

TEXT = """
invoice total amount paid order number 2048 delivery address street March 17 account balance
payment received thank you for the items listed below price tax 35.90
"""
WORDS = TEXT.split()


def draw(name: str, height: int, width: int, size: int, pitch: int, letters: list[int]) -> None:
    if (FOLDER / name).exists():
        return
    rng = random.Random(name)
    font = ImageFont.truetype("DejaVuSans.ttf", size)
    image = Image.new("RGB", (width, height), "white")
    for row, count in enumerate(rng.sample(letters, len(letters))):
        line = " ".join(rng.choices(WORDS, k=count))[:count]
        ImageDraw.Draw(image).text((size // 2, pitch * (row + 0.5)), line, "black", font, "lm")
    image.save(FOLDER / name)


FOLDER.mkdir(parents=True, exist_ok=True)
draw("sheet.png", 1024, 1024, size=22, pitch=44, letters=list(range(30, 76, 2)))
draw("lines.png", 6 * 48, 960, size=32, pitch=48, letters=[60] * 6)
for height, width in PAGES:
    draw(f"{height}x{width}.png", height, width, 24, height // 12, list(range(10, 46, 3)))
