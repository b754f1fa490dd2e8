"""Training, its honest accuracy, and the classifier's file."""

import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import texgauge as tg
from texgauge.classification.discriminant import Discriminant

KINDS = {"fine": 0.6, "medium": 1.0, "coarse": 1.8}


def surface(grain, seed, side=64):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), grain)
    return np.clip(128 + 25 * noise / noise.std(), 0, 255).astype("u1")


def examples(count=5, first=0):
    pairs = [(n, name) for name in KINDS for n in range(first, first + count)]
    return [surface(KINDS[name], [n, len(name), ord(name[0])]) for n, name in pairs], [
        p[1] for p in pairs
    ]


def drawing(path, boxes):
    features = [
        {
            "type": "Feature",
            "properties": {"classification": {"name": name}},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, y], [x + 60, y], [x + 60, y + 60], [x, y + 60], [x, y]]],
            },
        }
        for name, x, y in boxes
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return tg.train(*examples())


def save_folders():
    for number, (image, name) in enumerate(zip(*examples(), strict=True)):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{name}/{number}.png")


def test_five_examples_are_enough_and_a_strange_texture_is_unknown(model):
    images, names = examples(10, first=50)
    assert (model.classes, model.accuracy) == (["coarse", "fine", "medium"], 1)
    assert np.mean(np.equal(model.predict(images), names)) >= 0.9
    assert model.probabilities(images).max(axis=1).mean() > 0.9
    stripes = np.tile(np.repeat([60, 200], 4), (64, 8)).astype("u1") + surface(1, 0) // 16
    assert model.predict(stripes) == ["unknown"]


def test_the_discriminant_is_the_mahalanobis_distance_of_the_shrunk_covariance():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    rows = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4)) + labels[:, None]
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    centers = np.array([standard[labels == n].mean(axis=0) for n in range(3)])
    within = np.cov((standard - centers[labels]).T, bias=True)
    inverse = np.linalg.inv(0.8 * within + 0.2 * np.trace(within) / 4 * np.eye(4))
    gaps = standard[:, None] - centers
    fit = Discriminant.fit(rows, labels, 0.2)
    expected = np.einsum("nci,ij,ncj->nc", gaps, inverse, gaps)
    assert fit.squares(fit.project(rows)) == pytest.approx(expected, rel=1e-4)


def specimens(count=16, side=128):
    """Each has a grain of its own, so its tiles are alike, and classes that mean nothing."""
    grains = np.random.default_rng(1).permutation(np.geomspace(0.8, 3, count))
    images = [surface(grain, n, side).astype(int) + 3 * n - 24 for n, grain in enumerate(grains)]
    return [image.clip(0, 255).astype("u1") for image in images], [
        "ab"[n % 2] for n in range(count)
    ]


def tiles_of(image):
    return [image[y : y + 64, x : x + 64] for y in (0, 64) for x in (0, 64)]


def copies_of(image):
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", quality=80)
    return [image, image[::-1].T, np.array(Image.open(stream)), image.copy()]


@pytest.mark.parametrize("repeated", [tiles_of, copies_of])
def test_copies_and_tiles_of_one_image_stay_on_one_side(repeated):
    images, names = specimens()
    repeats, names = [own for image in images for own in repeated(image)], np.repeat(names, 4)
    found = tg.train(repeats, names)
    assert found.notes[-1].endswith(("there are 15.", "there are 16."))
    assert found.accuracy < 0.75
    if repeated is tiles_of:  # Stated subjects are believed, and these would flatter it.
        assert tg.train(repeats, names, range(64)).accuracy > found.accuracy + 0.15
    assert found.probabilities(repeats).max(axis=1).mean() < 0.75


def test_names_gather_the_fields_of_one_specimen():
    for number, (image, name) in enumerate(zip(*specimens(side=200), strict=True)):
        Path(name).mkdir(exist_ok=True)
        for field in range(3):
            np.save(f"{name}/s{number}_{field}.npy", image[70 * field :, 70 * field :][:56, :56])
    assert "of which there are 16" in tg.train(["a", "b"]).notes[-1]


def test_parts_of_one_design_are_no_copies():
    stripes = 128 + 80 * np.sin(np.arange(64) / 2)
    images = [
        (own + surface(1, n) / 4 - 32).astype("u1")
        for own in (np.tile(stripes, (64, 1)), stripes[:, None] / 2)
        for n in range(6)
    ]
    images[6:] = [image + surface(0.5, 9 + n) // 16 for n, image in enumerate(images[6:])]
    assert tg.train(images, np.arange(12) // 6).accuracy == 1


def test_drawn_regions_are_held_out_whole_and_one_a_class_has_no_accuracy():
    np.save("slide.npy", np.hstack([surface(0.6, 0, 192), surface(1.8, 1, 192)]))
    boxes = [
        (name, x + shift, shift)
        for name, x in (("fine", 0), ("coarse", 192))
        for shift in (0, 64, 128)
    ]
    drawing("many.geojson", boxes)
    drawing("lone.geojson", boxes[::3])
    many, lone = (
        tg.train("slide.npy", mask=f"{name}.geojson", report=f"{name}.html")
        for name in ("many", "lone")
    )
    assert (many.accuracy, lone.accuracy) == (1, None)
    assert "whole regions were held out" in many.notes[-1]
    assert "only one region" in Path("lone.html").read_text(encoding="utf-8")
    assert [row["class"] for row in tg.classify_files(lone, "slide.npy", mask="many.geojson")] == [
        name for name, *_ in boxes
    ]


def test_commands_take_folders_or_a_design_and_resume(cli, model, browse):
    save_folders()
    Path("photos/fine/broken.png").write_bytes(b"not a picture")
    command = "train", "photos", "-o", "m.classifier", "--report", "r.html"
    status, told, _ = cli(*command)
    assert (status, "broken.png" in told) == (0, True)
    assert cli(*command)[0] == 2
    assert cli(*command, "--resume")[0] == 0
    assert "100.0 % are named rightly" in browse(Path("r.html").absolute()).inner_text("body")
    assert cli("classify", "m.classifier", "photos", "-o", "c.csv")[0] == 1
    with open("c.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == "ok"]
    assert [row["class"] for row in rows] == [Path(row["file"]).parent.name for row in rows]
    expected = model.probabilities([row["file"] for row in rows]).max(axis=1)
    assert [float(row["probability"]) for row in rows] == pytest.approx(expected, abs=0.02)

    lines = [f"{n}.png;{'rough' if n < 5 else 'Smooth'};p{n % 5}" for n in range(15)]
    Path("design.csv").write_text("\n".join(["File;Class;Patient", *lines]))
    by_design = tg.train("photos", design="design.csv")
    assert by_design.classes == ["rough", "Smooth"]
    assert "of which there are 5" in by_design.notes[-1]


def test_a_file_gives_the_same_answers_or_is_refused(model):
    model.save("m.classifier")
    images, loaded = examples(2, first=20)[0], tg.load_classifier("m.classifier")
    assert np.array_equal(loaded.probabilities(images), model.probabilities(images))
    assert np.array_equal(loaded.segment(images[0]), model.segment(images[0]))
    with zipfile.ZipFile("m.classifier") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    np.save(probe := io.BytesIO(), np.load(io.BytesIO(members["probe.npy"])) + 0.1)
    np.save(pickled := io.BytesIO(), np.array([{}]))
    newer = members["classifier.json"].replace(b'"version": 1', b'"version": 2')
    for name, data, told in (
        ("probe.npy", probe.getvalue(), "answers would change"),
        ("classifier.json", newer, "upgrade texgauge"),
        ("exemplars.npy", pickled.getvalue(), "is damaged"),
    ):
        with zipfile.ZipFile("other.classifier", "w") as archive:
            for member, stored in (members | {name: data}).items():
                archive.writestr(member, stored)
        with pytest.raises(ValueError, match=told):
            tg.load_classifier("other.classifier")


def test_a_classifier_of_format_1_opens():
    stored = tg.load_classifier(Path(__file__).with_name("version1.classifier"))
    assert stored.predict([surface(0.6, 77), surface(1.8, 78)]) == ["fine", "coarse"]


def test_finer_pixels_are_resampled_and_coarser_ones_refused():
    def save(path, image, microns):
        tifffile.imwrite(
            path, image, imagej=True, resolution=(1 / microns,) * 2, metadata={"unit": "um"}
        )
        return path

    images, names = examples()
    model = tg.train([save(f"{n}.tif", image, 2) for n, image in enumerate(images)], names)
    new = surface(0.6, 99)
    files = [save("fine.tif", new.repeat(4, 0).repeat(4, 1), 0.5), save("coarse.tif", new, 4)]
    finer, coarser = tg.classify_files(model, files)
    assert finer["probability"] == pytest.approx(model.probabilities(new).max(), abs=0.01)
    assert (finer["class"], coarser["status"]) == ("fine", "bad_setting")
    with pytest.raises(ValueError, match=r"trained on pixels of 0\.002"):
        tg.classify_files(model, files, spacing=0.004)


def test_hounsfield_units_need_no_white_level():
    (images, names), (new, truth) = examples(), examples(2, first=30)
    model = tg.train([3.0 * image - 400 for image in images], names)
    named = np.take(model.classes, model.probabilities([3.0 * x - 400 for x in new]).argmax(axis=1))
    assert named.tolist() == truth


@pytest.mark.parametrize(
    ("names", "told"),
    [
        (["a"] * 4, "2 to 250 classes"),
        (["a", "b"], "one for each"),
        (None, "need names"),
        ([*"aa", "unknown", "b"], "rename"),
    ],
)
def test_bad_classes_are_named(names, told):
    with pytest.raises(ValueError, match=told):
        tg.train(examples()[0][:4], names)


def test_steel_is_told_apart_but_not_with_random_labels(data):
    files = sorted((data / "materials/steel").glob("*/*"))[::3]
    names = [file.parent.name for file in files]
    assert tg.train(files, names).accuracy > 0.93
    assert tg.train(files, np.random.default_rng(0).permutation(names)).accuracy < 0.3
