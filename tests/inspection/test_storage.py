import hashlib
import io
import json
import os
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from inspection_oracles import good, pitted, surface
from made_files import reinterpreted

import texgauge as tg
from texgauge.inspection import parameters, storage
from texgauge.inspection.detectors import filters

VERSION_1 = Path(__file__).with_name("version1.ref")
VERSION_2 = VERSION_1.with_stem("version2")
SCORES = [0.978579, 0.732008, 49.7902, 5.91841, 42.1667, 0.737861]

pytestmark = pytest.mark.filterwarnings("ignore:.* was learned by texgauge 0.1.0")


def speckle(number):
    """The kind of image that `VERSION_1` learned from, with numbers 0 to 18, in a crop of
    (2, 2, 36, 36). A hash makes it, so that no library's random numbers can change it."""
    noise = np.frombuffer(hashlib.shake_128(bytes([number])).digest(40 * 40 * 3), np.uint8)
    return (noise.reshape(40, 40, 3) // 16 + (130, 110, 90)).astype(np.uint8)


def rewritten(source, target, header=(), **members):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        contents = {name: old.read(name) for name in old.namelist()}
        contents["reference.json"] = json.dumps(
            json.loads(contents["reference.json"]) | dict(header)
        )
        for name, array in members.items():
            np.save(buffer := io.BytesIO(), array)
            contents[f"{name}.npy"] = buffer.getvalue()
        for name, content in contents.items():
            new.writestr(name, content)
    return target


def assert_saved_as(reference, original, release, folder):
    """Saving it again must lose nothing of the file that a release wrote."""
    reference.save(folder / "again.ref")
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(folder / "again.ref") as new:
        assert sorted(new.namelist()) == sorted(old.namelist())
        for name in set(old.namelist()) - {"probe.npy", "reference.json"}:
            assert new.read(name) == old.read(name), name
        before, after = (json.loads(archive.read("reference.json")) for archive in (old, new))
    assert after | {"written_by": f"texgauge {release}"} == before


def test_version_1_opens_and_gives_its_scores():
    """Users' files depend on this. If it fails, add a format version; never renew the file."""
    reference = tg.load_reference(VERSION_1)
    images = [speckle(30), pitted(speckle(31), 18, 18), speckle(32) + np.uint8(3)]
    verdicts = [reference.check(image) for image in images]
    assert [verdict.reason for verdict in verdicts] == [None, "local", "color"]
    scores = [score for verdict in verdicts for score in (verdict.score, verdict.scores["local"])]
    assert scores == pytest.approx(SCORES, rel=1e-4)


def test_version_1_opens_whole(tmp_path):
    """With a mask, a gray card, an odd and a blank sample. The scores are those of 0.1.0."""
    path = VERSION_1.with_stem("version1-masked")
    reference = tg.load_reference(path)
    verdict = reference.check(speckle(31) + 9 * np.tri(40, k=-9, dtype=np.uint8)[..., None])
    expected = {"color": 9.832968, "contrast": 3.347147, "roughness": 1.630044, "local": 0.890459}
    assert (verdict.scores, verdict.region.sum()) == (pytest.approx(expected, rel=1e-4), 1236)
    assert [remark[0] for remark in reference.odd + reference.left_out] == ["5.png", "blank.png"]
    assert_saved_as(reference, path, "0.1.0", tmp_path)


def test_version_2_opens_whole(tmp_path):
    """0.2.0 learned it from speckles 0 to 20, with a pit in the sixth, and from a blank image. It
    has a mask, a crop, a gray card and a pixel size. The numbers are those that 0.2.0 gives."""
    with warnings.catch_warnings(action="error"):
        reference = tg.load_reference(VERSION_2)
    brighter = speckle(32) + 9 * np.tri(40, k=-9, dtype=np.uint8)[..., None]
    verdicts = [reference.check(x) for x in (speckle(30), pitted(speckle(31), 18, 18), brighter)]
    assert [verdict.reason for verdict in verdicts] == [None, "local", "local"]
    expected = [
        [0.036358, 0.684522, 0.139112, 0.44744],
        [0.287506, 32.715547, 10.075048, 50.898731],
        [3.684181, 2.935153, 0.360847, 12.092092],
    ]
    np.testing.assert_allclose([list(v.scores.values()) for v in verdicts], expected, 1e-4)
    assert verdicts[1].message.startswith("a dark spot at x=20, y=20, about 0.666 mm")
    assert [remark.name for remark in reference.odd + reference.left_out] == ["image 5", "image 21"]
    assert reference.at_rate(0.3).threshold == 0.8352770684666414
    assert_saved_as(reference, VERSION_2, "0.2.0", tmp_path)


def test_the_digest_is_that_of_0_2_0(monkeypatch):
    """Tables of 0.2.0 are resumed by it."""
    reference, probe = tg.load_reference(VERSION_2), np.load(VERSION_2)["probe"]
    # The last bits of a probe depend on the processor and on NumPy, as they did in 0.2.0.
    np.testing.assert_allclose(storage._probe(reference.model), probe, 1e-4, 1e-5, strict=True)
    monkeypatch.setattr(storage, "_probe", lambda model: probe)
    expected = "b6ab03faef1b2dfd8c64fb5834ea369e942abfd8be34072da598e044188fd0c6"
    assert storage.digest(reference) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"mask": np.tri(64)}, {"crop": (3, 4, 50, 55), "gray_card": (0, 0, 20, 20)}],
    ids=["frame", "mask", "crop and card"],
)
def test_a_reloaded_reference_is_the_same(tmp_path, options):
    reference = tg.learn(good(19), **options)
    reference.save(tmp_path / "a.ref")
    loaded = tg.load_reference(tmp_path / "a.ref")
    assert (str(loaded), loaded.framing) == (str(reference), reference.framing)
    for image in (surface(100), pitted(surface(101)), surface(102, 70)):
        before, after = reference.check(image), loaded.check(image)
        assert (before.score, before.message) == (after.score, after.message)
        assert (before.heatmap == after.heatmap).all()
    loaded.save(tmp_path / "b.ref")
    assert (tmp_path / "a.ref").read_bytes() == (tmp_path / "b.ref").read_bytes()


def test_saving_never_loses_a_file(reference, tmp_path, monkeypatch):
    (path := tmp_path / "a.ref").write_bytes(b"mine")
    with pytest.raises(FileExistsError):
        reference.save(path)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match="No space"):
            reference.save(path, overwrite=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"mine"]
    reference.save(path, overwrite=True)
    assert tg.load_reference(path).threshold == reference.threshold


def test_damage_is_refused_by_name_or_changes_nothing(tmp_path):
    sound, path = VERSION_1.read_bytes(), tmp_path / "hurt.ref"
    expected, messages = storage.digest(tg.load_reference(VERSION_1)), []
    cuts = [sound[:length] for length in (0, 3, len(sound) // 2, len(sound) - 1)]
    places = range(0, len(sound), len(sound) // 150)
    for content in cuts + [sound[:k] + bytes([sound[k] ^ 16]) + sound[k + 1 :] for k in places]:
        path.write_bytes(content)
        try:
            assert storage.digest(tg.load_reference(path)) == expected
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 130
    assert all("hurt.ref is damaged" in message for message in messages)


@pytest.mark.parametrize(
    ("header", "members", "words"),
    [
        ({"version": 4}, {}, r"odd\.ref: a newer version .* version 4"),
        ({"format": "other"}, {}, r"odd\.ref is damaged"),
        ({"threshold": float("nan")}, {}, r"odd\.ref is damaged"),
        ({"threshold": float("inf")}, {}, r"odd\.ref is damaged"),
        ({"part": "mask"}, {}, r"odd\.ref is damaged"),
        ({}, {"mean": np.array([{}], object)}, r"odd\.ref is damaged.*pickle"),
        ({}, {"limits": np.full(4, np.nan)}, r"odd\.ref is damaged"),
        ({}, {"limits": np.full(4, 99.0)}, "scores would change"),
        ({"descriptor": {"levels": 5}}, {}, "scores would change"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(tmp_path, header, members, words):
    with pytest.raises(ValueError, match=words):
        tg.load_reference(rewritten(VERSION_1, tmp_path / "odd.ref", header, **members))


@pytest.mark.parametrize(
    ("owner", "constant", "value"),
    [(parameters, "FILTERS_NOISE_FLOOR", 2e-3), (filters.Filters, "TOP_K", 4)],
)
def test_another_method_cannot_silently_give_other_scores(monkeypatch, owner, constant, value):
    monkeypatch.setattr(owner, constant, value)
    monkeypatch.setattr(storage, "_probe_image", storage._probe_image.__wrapped__)
    with pytest.raises(ValueError, match="scores would change; learn it again"):
        tg.load_reference(VERSION_1)


def test_version_1_says_once_which_files_were_misread(tmp_path):
    tg.load_reference(VERSION_1).save(tmp_path / "again.ref")
    for path in (VERSION_1, tmp_path / "again.ref"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            tg.load_reference(path).check(speckle(30))
        (warning,) = caught
        assert (warning.category, warning.filename) == (UserWarning, __file__)
        for words in (path.name, "lookup table", "no-data", "PNG gamma", "masks", "learn it again"):
            assert words in str(warning.message)


def test_version_1_reads_files_as_every_reference_does(tmp_path):
    old, new = tg.load_reference(VERSION_1), tg.load_reference(VERSION_2)
    shown = reinterpreted(tmp_path, speckle(30))
    rows = {Path(row["file"]).name: row for row in tg.check_files(old, tmp_path)}
    assert rows.keys() == shown.keys()
    for name, row in rows.items():
        assert row["score"] == old.check(tmp_path / name).score
    stored_values = speckle(30)[..., 1]
    assert rows["table.tif"]["score"] == pytest.approx(old.check(stored_values).score)
    assert rows["inverted.tif"]["score"] == pytest.approx(old.check(~stored_values).score)
    assert rows["four.tif"]["reason"] == new.check(tmp_path / "four.tif").reason == "unusable"
    assert (rows["linear.png"]["reason"], old.check(shown["linear.png"]).reason) == ("color", None)


def test_version_1_lists_defects_and_says_what_needs_learning_again():
    reference, image = tg.load_reference(VERSION_1), pitted(speckle(31), 18, 18)
    assert [defect.box for defect in reference.check(image).defects] == [(18, 18, 5, 5)]
    assert reference.check(image, max_defects=1).passed
    with pytest.raises(ValueError, match=r"format 1 .* learn it again"):
        reference.check(image, false_reject=0.1)


@pytest.mark.parametrize(
    "member", ["whitening/pattern", "whitening/probes", "shapes/memory", "pooling"]
)
def test_an_altered_detector_is_refused(reference, tmp_path, member):
    reference.save(tmp_path / "a.ref")
    array = np.load(tmp_path / "a.ref")[member]
    for altered in (array[..., :-1].copy(), array[..., ::-1] * 2):
        with pytest.raises(ValueError, match=r"is damaged|scores would change"):
            tg.load_reference(
                rewritten(tmp_path / "a.ref", tmp_path / "b.ref", **{member: altered})
            )
