"""The time and memory of work on a slide of 46,000 × 33,000 pixels, tiled from real tissue."""

import json
import tempfile
import time
from contextlib import chdir

import imagecodecs
import numpy as np
import tifffile

import texgauge as tg
from benchmarks.detection import DATA
from benchmarks.timing import duration, peak_megabytes, show


def write_slide(path, shape, levels):
    tissue = tg.read_image(DATA / "scans/microscope/cmu-1-small-region.svs")[:2816, :2048]
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for level in range(levels):
            factor = 4**level
            block = tissue.reshape(-1, factor, 2048 // factor, factor, 3).mean(axis=(1, 3))
            block = np.tile(block.round().astype("u1"), (factor, factor, 1))
            coded = [
                [imagecodecs.jpeg8_encode(own, 70) for own in np.split(band, 8, axis=1)]
                for band in np.split(block, 11)
            ]
            rows, cols = (side // factor for side in shape)
            tiles = (coded[y % 11][x % 8] for y, x in np.ndindex(-(-rows // 256), -(-cols // 256)))
            file.write(
                tiles,
                shape=(rows, cols, 3),
                dtype="u1",
                tile=(256, 256),
                compression="jpeg",
                subfiletype=int(level > 0),
                resolution=(20_000 / factor,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def measured(call):
    """Return the seconds and megabytes of a call in a fresh process."""
    start = time.perf_counter()
    memory = peak_megabytes(f"import texgauge as tg; {call}")
    return time.perf_counter() - start, memory


def run():
    if not DATA.is_dir():
        return
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_slide("small.tif", (2048, 2048), 1)
        write_slide("pyramid.tif", (33_000, 46_000), 3)
        write_slide("flat.tif", (33_000, 46_000), 1)
        ring = [[1000, 1000], [1064, 1000], [1064, 1064], [1000, 1064], [1000, 1000]]
        with open("region.geojson", "w") as file:
            json.dump({"type": "Polygon", "coordinates": [ring]}, file)
        command = "assert tg.measure_files('{}.tif', mask='region.geojson')[0]['value']"
        _, (small, _), (large, memory) = (
            measured(command.format(name)) for name in ("small", "small", "pyramid")
        )
        figure = f"{large / small:.2f}× the time on a small file, and {memory:.0f} MB"
        show("entropy of a 64² region", figure, "2×, and 400 MB")
        for name in ("pyramid", "flat"):
            outputs = [f"{name}.{ending}" for ending in ("ome.tif", "geojson", "png")]
            took, memory = measured(
                f"tg.segment_file('{name}.tif', clusters=4, spacing=0.002, output={outputs})"
            )
            show(f"segment at 2 µm, {name}", f"{duration(took)}, {memory:.0f} MB", "1,500 MB")
