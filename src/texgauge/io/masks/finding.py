"""Which file in a folder of masks belongs to an image."""

import os
import re
from pathlib import Path

from texgauge.core.errors import BadMaskError
from texgauge.core.types import PathName
from texgauge.io.readers.formats import SUFFIXES, stem

_WORDS = "mask|cp_masks|label|seg|roi|lesion|gt"
_ENDING = re.compile(rf"(?:^|[_-])(?:{_WORDS})$", re.I)
_IMAGE = re.compile(r"(?:^|[_-])image$", re.I)


class MaskFolder:
    """Masks at the same relative paths as their images. Each subfolder is listed once."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path).absolute()
        self._listings: dict[Path, dict[tuple[str, bool], list[str]]] = {}

    def find(self, relative: str, image: PathName) -> Path:
        """The file of the same stem, or else the one with a usual ending; never `image` itself."""
        wanted = self.path / relative
        listing, base = self._listing(wanted.parent), stem(wanted.name)
        for key in ((base, False), (base, True), (_IMAGE.sub("", base), True)):
            found = [wanted.with_name(name) for name in listing.get(key, [])]
            found = [path for path in found if not _same(path, image)]
            if wanted in found or len(found) == 1:
                return wanted if wanted in found else found[0]
            if found:
                raise BadMaskError(
                    f"more than one mask fits: {' and '.join(map(str, found))}; keep one"
                )
        raise BadMaskError(
            f"no mask: looked for {wanted.parent / base}.*, and for that name ending in one of "
            + ", ".join(f"_{word}" for word in _WORDS.split("|"))
            + "; give a mask of another name with --mask FILE"
        )

    def _listing(self, folder: Path) -> dict[tuple[str, bool], list[str]]:
        """Names by their stem, and by what is left of it without a usual ending."""
        if folder not in self._listings:
            names = self._listings[folder] = {}
            for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
                if name.lower().endswith(SUFFIXES) or (
                    "." not in name and (folder / name).is_file()
                ):
                    names.setdefault((stem(name), False), []).append(name)
                    if ending := _ENDING.search(stem(name)):
                        names.setdefault((name[: ending.start()], True), []).append(name)
        return self._listings[folder]


def _same(path: Path, other: PathName) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)
