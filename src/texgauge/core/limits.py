"""The stated limits. Work past one is refused from a header or an argument, before it starts."""

import math

MAX_PIXELS = 1_000_000_000
MAX_PAGES = 100_000
MAX_M = 32
MAX_BINS = 1 << 20
MAX_LEVELS = 1 << 16
MAX_SCALES = 256


def check_pixels(*sides: int) -> None:
    """Refuse an image or a volume of more than `MAX_PIXELS`."""
    if math.prod(sides) > MAX_PIXELS:
        size, limit = " × ".join(f"{side:,}" for side in sides), MAX_PIXELS // 10**6
        if len(sides) > 2:
            raise ValueError(
                f"{size} voxels is past the limit of {limit:,} million; crop the volume"
            )
        raise ValueError(
            f"{size} pixels is past the limit of {limit:,} megapixels; cut the image into tiles"
        )


def check_pages(pages: int) -> None:
    """Refuse a file of more than `MAX_PAGES`."""
    if pages > MAX_PAGES:
        raise ValueError(f"{pages:,} pages is past the limit of {MAX_PAGES:,}; split the file")
