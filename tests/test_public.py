"""Every public name has the docstring that ``help`` should show, and its example runs."""

import dataclasses
import doctest
import inspect
import re
import typing

import pytest
from numpydoc.docscrape import NumpyDocString
from typer.main import get_command

import texgauge as tg
from texgauge import sklearn
from texgauge.cli.app import app
from texgauge.entropy.registry import MEASURES, all_options

PUBLIC = {name: getattr(module, name) for module in (tg, sklearn) for name in module.__all__}
#: These take the settings of a measure that is chosen by name.
BY_NAME = {"measure", "entropy_map", "multiscale_entropy", "measure_files", "map_file"}


def sections(public):
    return NumpyDocString(inspect.getdoc(public))


def names_in(public, section):
    entries = sections(public)[section]
    return [name.partition("(")[0] for e in entries for name in re.split(r", (?![^(]*\))", e.name)]


def callables():
    """Functions, the classes that a user makes, and the methods that a class lists."""
    for name, public in PUBLIC.items():
        if inspect.isfunction(public) or names_in(public, "Parameters"):
            yield name, public
        for method in names_in(public, "Methods") if inspect.isclass(public) else ():
            yield f"{name}.{method}", getattr(public, method)


CALLABLES = dict(callables())


def classes_in(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("texgauge"):
        yield hint
    for inner in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(inner)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize("name", CALLABLES)
def test_all_that_goes_in_and_comes_out_is_described(name):
    public = CALLABLES[name]
    parameters = [p for p in inspect.signature(public).parameters.values() if p.name != "self"]
    hidden = any(p.kind is p.VAR_KEYWORD for p in parameters)
    assert hidden == (name in BY_NAME)
    if name != "EntropyTransformer":  # its signature lists the measures' settings one by one
        spelled = ["**" * (p.kind is p.VAR_KEYWORD) + p.name for p in parameters]
        assert names_in(public, "Parameters") == spelled
    hints = typing.get_type_hints(public.__init__ if inspect.isclass(public) else public)
    if hints.get("return", type(None)) is not type(None):
        assert sections(public)["Returns"] or sections(public)["Yields"]
    if inspect.isfunction(public) and name in PUBLIC:
        assert sections(public)["Raises"]
    assert {*classes_in([*hints.values()])} <= {*PUBLIC.values()}


@pytest.mark.parametrize("name", [n for n, public in PUBLIC.items() if inspect.isclass(public)])
def test_the_fields_that_are_described_exist_and_their_types_are_exported(name):
    kind = PUBLIC[name]
    hints = typing.get_type_hints(kind)
    for field in names_in(kind, "Attributes"):
        if isinstance(own := getattr(kind, field, None), property):
            hints[field] = typing.get_type_hints(own.fget)["return"]
        assert field in hints or f"self.{field}" in inspect.getsource(kind)
        assert {*classes_in(hints.get(field))} <= {*PUBLIC.values()}


@pytest.mark.parametrize("name", MEASURES)
def test_a_measure_has_the_same_settings_and_defaults_by_name_as_in_its_function(name):
    parameters = inspect.signature(getattr(tg, f"{name}_entropy")).parameters
    own = {k: p.default for k, p in parameters.items()}
    for other in ("image", "mask", "channel_axis", "threads"):
        del own[other]
    assert own == {field.name: field.default for field in dataclasses.fields(MEASURES[name])}


@pytest.mark.parametrize(
    ("command", "function"),
    {
        "entropy": tg.measure_files,
        "features": tg.feature_files,
        "train": tg.train,
        "classify": tg.classify_files,
        "segment": tg.segment_file,
        "serve": tg.serve,
        "map": tg.map_file,
        "groups": tg.compare_groups,
        "calibrate": tg.calibration_report,
        "compare": tg.compare,
        "search": tg.search_files,
        "learn": tg.learn,
        "check": tg.check_files,
    }.items(),
)
def test_each_flag_is_a_keyword_of_the_same_name(command, function):
    flags = {
        p.name for p in get_command(app).get_command(None, command).params if p.opts[0][0] == "-"
    }
    keywords = inspect.signature(function).parameters
    settings = all_options().keys() if "options" in keywords else set()
    assert flags - {"watch"} <= keywords.keys() | settings
    only_python = {"executor", "on_progress", "on_row", "stage", "until"}
    assert {k for k, p in keywords.items() if p.kind is p.KEYWORD_ONLY} - only_python <= flags
