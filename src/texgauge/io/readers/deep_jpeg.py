"""Get the counts of those JPEGs that OpenImageIO refuses or changes, through imagecodecs."""

from pathlib import Path

import imagecodecs
import numpy as np

from texgauge.core.types import Array

#: The markers that start a JPEG's frame header: SOF0 to SOF15.
_FRAME_MARKERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}


def precision(path: Path) -> int:
    """Return the bits in a sample of a JPEG, from its frame header."""
    with path.open("rb") as stream:
        offset = stream.seek(2)
        while len(segment := stream.read(5)) == 5 and segment[0] == 0xFF:
            if segment[1] in _FRAME_MARKERS:
                return segment[4]
            is_fill_byte = segment[1] == 0xFF
            offset = stream.seek(offset + (1 if is_fill_byte else 2 + int.from_bytes(segment[2:4])))
    return 8


def decode(encoded: bytes) -> Array:
    """Decode a JPEG of more than 8 bits. One that is cut short is refused, not padded."""
    if encoded.rfind(b"\xff\xd9") < encoded.rfind(b"\xff\xda"):  # No end follows its last scan.
        raise ValueError("the file is cut short; copy it again")
    return np.asarray(imagecodecs.jpeg8_decode(encoded))


def is_signed_jpeg2000(head: bytes) -> bool:
    """Return the sign bit of the depth, in a bare codestream's SIZ or a JP2's header box."""
    depth = head[42] if head.startswith(b"\xff\x4f") else head[head.find(b"ihdr") + 14]
    return 0x80 <= depth < 0xFF  # 0xFF says that the components differ.


def jpegxl_maximum(path: Path, stretched: Array) -> int | None:
    """Return the largest value that a JPEG XL can hold, given its samples stretched to 16 bits.

    Neither library reports the bit depth, but imagecodecs does not stretch the counts.
    """
    counts = np.atleast_3d(imagecodecs.jpegxl_decode(path.read_bytes(), index=0))
    largest_count, largest = int(counts[..., :3].max()), int(stretched[..., :3].max())
    if not (largest_count and largest):
        return None
    return int(2 ** round(np.log2(65535 * largest_count / largest + 1)) - 1)
