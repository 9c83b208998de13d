"""Redraw the figures of gallery.md, by running the shipped experiments that are named, or all."""

import sys
import tempfile
from pathlib import Path

from PIL import Image

import torchbandit as tb
from torchbandit.cli.configs import SHIPPED
from torchbandit.cli.main import main

GALLERY = Path(__file__).parent / "gallery"

for config in sorted((SHIPPED / "experiment").glob("*.yaml")):
    if sys.argv[1:] and config.stem not in sys.argv[1:]:
        continue
    with tempfile.TemporaryDirectory() as folder:
        if status := main([f"+experiment={config.stem}", f"folder={folder}"]):
            sys.exit(status)
        for number, kind in enumerate(tb.Result.load(folder).about["figures"]):
            name = f"{config.stem}_{kind}" if number else config.stem
            # A palette makes the file a third of the size, which matters in a repository.
            with Image.open(f"{folder}/{kind}.png") as image:
                small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
                small.save(GALLERY / f"{name}.png", optimize=True)
