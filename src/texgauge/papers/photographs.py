"""Gray photographs for experiments: scikit-image's own, and collections that the user supplies."""

from pathlib import Path

from skimage import data as samples

from texgauge.core.gray import to_gray
from texgauge.core.types import Array
from texgauge.io.finding import find_images
from texgauge.io.reading import read_image


def built_in(name: str) -> Array:
    """One of the photographs that ship inside scikit-image, and so need no download."""
    return to_gray(getattr(samples, name)())


def collection(data: Path | None, name: str) -> dict[str, list[Array]]:
    """The images in ``data/name`` by subfolder, or else by file; empty if it is absent."""
    images: dict[str, list[Array]] = {}
    if data is not None and (data / name).is_dir():
        for entry in find_images(data / name).entries:
            images.setdefault(Path(entry.relative).parts[0], []).append(
                to_gray(read_image(entry.path))
            )
    return images
