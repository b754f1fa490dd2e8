"""A folder of photographs, one subfolder per class, in place of a scale."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texgauge.calibration.samples import Collection, Recipe, check_size
from texgauge.core.types import Array, PathName
from texgauge.io.finding import find_images
from texgauge.io.images import ImageFile
from texgauge.io.reading import read_color
from texgauge.io.recent import stamp


@dataclass(frozen=True)
class Photograph:
    """One page of a file."""

    name: str
    path: str
    page: int
    #: Size and time, so that saved work on an older file is not reused.
    stamp: tuple[int, int] | None

    def load(self) -> Array:
        return read_color(self.path, page=self.page)


def folder_collection(folder: PathName) -> Collection:
    """Every page of every image below `folder`; its class is the subfolder at the top."""
    if not Path(folder).is_dir():
        raise ValueError(f"folder={str(folder)!r} is not a folder; name one that exists")
    classes: dict[str, list[Recipe]] = {}
    unreadable = []
    entries = find_images(folder).entries
    check_size(str(folder), len(entries))
    for entry in entries:
        label, *below = Path(entry.relative).parts
        if not below:
            raise ValueError(f"{entry.name} has no class; move it into a subfolder of {folder}")
        try:
            with ImageFile(entry.path) as file:
                pages = file.pages
        except (OSError, ValueError) as error:
            unreadable.append(str(error))
            continue
        for page in range(pages):
            name = entry.name if pages == 1 else f"{entry.name}, page {page}"
            classes.setdefault(label, []).append(
                Photograph(name, entry.path, page, stamp(entry.path))
            )
    if unreadable:
        raise unreadable_error(unreadable)
    sizes = [len(members) for members in classes.values()]
    if len(classes) < 2:
        raise ValueError(f"{folder} holds one class; give it a subfolder for each of two or more")
    if alone := [label for label, members in classes.items() if len(members) < 2]:
        raise ValueError(
            f"the class {alone[0]!r} in {folder} has one image, which could only find itself; "
            "add another, or cut it into tiles"
        )
    check_size(str(folder), sum(sizes), len(sizes))
    return Collection(
        f"{Path(folder).resolve().name}/",  # the slash keeps it apart from a scale of that name
        [photograph for members in classes.values() for photograph in members],
        np.repeat(np.arange(len(sizes)), sizes),
        list(classes),
        {"all": np.zeros(len(sizes), int)},
    )


def unreadable_error(messages: list[str]) -> OSError:
    """One error for all the bad files: a score without them would be of another collection."""
    listing = "".join(f"\n  {message}" for message in sorted(messages)[:20])
    if len(messages) > 20:
        listing += f"\n  and {len(messages) - 20:,} more"
    return OSError(f"some images could not be read; mend or remove them:{listing}")
