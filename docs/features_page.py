"""Write the reference page of the features from their catalog. Run it after changing that."""

import textwrap
from pathlib import Path

from texgauge.feature_table.catalog import SETS, SOURCES, features_of

PAGE = Path(__file__).parent / "reference" / "features.md"
INTRODUCTION = """# Features

These are the columns of `texgauge features`, `tg.feature_files` and `tg.features`; [the other
columns](tables.md#features) say what a row is of. All sets but `network` are measured by default.
With several channels, each name but those of `shape` ends in the channel's, as in
`glcm_contrast_DAPI`. *Moved by* is what changes a feature without being a property of the specimen.
`texgauge groups` calls a difference `confounded` if the groups are unlike in that.

<!-- docs/features_page.py writes this page. -->
"""


def text():
    lines = [INTRODUCTION]
    for name in SETS:
        lines += [f"## `{name}`", "", textwrap.fill(SOURCES[name], 120), ""]
        lines += ["| Column | Formula | Unit | IBSI | Moved by |", "|---|---|---|---|---|"]
        both = (own for volume in (False, True) for own in features_of(name, volume, width=1))
        for own in {feature.name: feature for feature in both}.values():
            cells = own.formula.replace("|", r"\|"), own.unit, own.ibsi, ", ".join(own.sensitive_to)
            lines.append(f"| `{own.name}` | {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
