"""The help lists commands by the user's question, each with an example and its usual options."""

from typing import Any, NamedTuple


class Lead(NamedTuple):
    """What a command's help begins with."""

    example: str
    #: The names of up to five options. The others are grouped below these.
    usual: str


QUESTIONS = {
    "Start here": ("demo",),
    "Do these groups differ?": ("features", "entropy", "groups", "map"),
    "What is this texture, and where?": ("train", "classify", "segment", "search", "compare"),
    "Is this part good?": ("learn", "check", "serve"),
    "Which descriptor can I trust?": ("calibrate", "synth", "reproduce"),
}

LEADS = {
    "demo": Lead("-o tour", "output overwrite"),
    "features": Lead(
        "images/ --masks labels/ --labels -o cells.csv", "output masks labels volume channel"
    ),
    "entropy": Lead(
        "images/ --measure dispersion -o table.csv", "output measure masks labels volume"
    ),
    "groups": Lead("cells.csv -o verdict.html", "output design columns covariates paired"),
    "map": Lead("photo.tif --step 4 -o map.png", "output measure window step mask"),
    "train": Lead("examples/ -o kinds.classifier", "output report design mask spacing"),
    "classify": Lead("kinds.classifier new/ -o classes.csv", "output masks labels channel resume"),
    "segment": Lead(
        "slide.svs --clusters 3 --spacing 0.001 -o tissue.png",
        "output model clusters spacing window",
    ),
    "search": Lead("query.png archive/ -o nearest.html", "output top index descriptor mask"),
    "compare": Lead(
        "a.png b.png -o comparison.png", "output rotation_invariant spacing mask_a mask_b"
    ),
    "learn": Lead("good/ -o product.ref", "output false_reject pixel_size update report"),
    "check": Lead(
        "product.ref today/ -o verdicts.csv --report verdicts.html",
        "output report defects watch defective",
    ),
    "serve": Lead("product.ref --log line.db --samples good/", "log samples watch host port"),
    "calibrate": Lead(
        "multiscale material --folder classes/ -o scores", "output scale folder repeats metric"
    ),
    "synth mix": Lead("--p 0.3 -o mix.tif", "output p shape rng bits"),
    "synth fbm": Lead("--hurst 0.3 --mean 60,5,20 -o beige.png", "output hurst shape mean rng"),
    "synth scale": Lead("fine -o references/", "output format rng bits overwrite"),
    "reproduce entropy": Lead("-o papers", "output data draws rng overwrite"),
    "reproduce calibration": Lead("-o papers", "output size rng jobs overwrite"),
}


def arrange(command: Any, path: str) -> None:
    """Put a command under its question, and its example and usual options first in its help."""
    command.rich_help_panel = next((q for q, names in QUESTIONS.items() if path in names), None)
    for name, subcommand in getattr(command, "commands", {}).items():
        arrange(subcommand, f"{path} {name}")
    if path not in LEADS:
        return
    example, usual = LEADS[path].example, LEADS[path].usual.split()
    command.help += f"\n\nExample: texgauge {path} {example}"
    for option in command.params:
        if option.name in usual:
            option.rich_help_panel = None
        elif option.param_type_name == "option":
            option.rich_help_panel = option.rich_help_panel or "More options"
    # The sort is stable, so the arguments keep their order.
    command.params.sort(key=lambda p: usual.index(p.name) if p.name in usual else len(usual))
