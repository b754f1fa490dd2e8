"""What the contributors' page promises."""

import ast
import graphlib
import importlib
import itertools
import re
import sys
from pathlib import Path

import numpy as np
from sklearn.base import clone

import texgauge as tg
from texgauge.entropy.registry import MEASURES
from texgauge.sklearn import EntropyTransformer

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")


def test_imports_run_one_way():
    order = re.findall(r"^\| `(\w+)` \|", PAGE, re.M)
    package = ROOT / "src" / "texgauge"
    for path in package.rglob("*.py"):
        part = path.relative_to(package).parts[0].removesuffix(".py")
        if part.startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("texgauge."):
                assert order.index(node.module.split(".")[1]) <= order.index(part), path
                assert not any(alias.name.startswith("_") for alias in node.names), path


def test_there_is_no_import_circle():
    source = ROOT / "src"
    paths = {".".join(p.relative_to(source).with_suffix("").parts): p for p in source.rglob("*.py")}
    imports = {
        module: {
            name
            for node in ast.walk(ast.parse(path.read_bytes()))
            if isinstance(node, ast.ImportFrom)
            for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
            if name in paths
        }
        for module, path in paths.items()
    }
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(paths)


def test_the_files_that_the_page_names_exist():
    files = [path.as_posix() for path in ROOT.glob("[!.]*/**/*.py")]
    for name in re.findall(r"`([\w/]+\.py)`", PAGE):
        assert any(file.endswith(f"/{name}") for file in files), name


def test_a_seventh_measure_takes_one_file_and_one_line(monkeypatch, tmp_path, cli):
    names = {"__name__": "builtins"}
    commands = [importlib.import_module(f"texgauge.cli.{name}") for name in ("entropy", "map")]
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    monkeypatch.setitem(MEASURES, "peak", names["Peak"])
    image = np.random.default_rng(0).random((60, 60))
    np.save(tmp_path / "a", image)
    rows = tg.measure_files(tmp_path, "peak", rank=2, scales=2, refined=True)
    assert [(row["rank"], round(row["value"], 2)) for row in rows] == [(2, 1.39)] * 2
    expected = tg.measure(image, "peak", rank=2).value
    assert tg.entropy_map(image, "peak", window=60, rank=2).item() == expected
    transformer = clone(EntropyTransformer("peak", rank=3)).set_params(rank=2)
    assert transformer.fit_transform([image]).item() == expected
    assert EntropyTransformer().fit_transform([image]).item() == tg.distribution_entropy(image)

    # The commands make their flags when they are imported, and workers would not know the measure.
    for command in commands:
        monkeypatch.delitem(sys.modules, command.__name__)
    monkeypatch.chdir(tmp_path)
    for group, number in itertools.product("bc", range(4)):
        Path(group).mkdir(exist_ok=True)
        np.save(f"{group}/{number}", np.roll(image, ord(group) * number))
    flags = ["--measure", "peak", "--rank", 2]
    assert cli("entropy", "b", "c", *flags, "-o", "t.csv", "--report", "r.html")[0] == 0
    assert "\npeak," in cli("groups", "t.csv", "-o", "g.html")[1]
    assert cli("map", "a.npy", *flags, "--window", 60, "-o", "m.npy", "-o", "m.png")[0] == 0
    assert np.load("m.npy").item() == expected
