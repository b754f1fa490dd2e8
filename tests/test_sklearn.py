import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import texgauge as tg
from texgauge.core.color import quantize
from texgauge.entropy.registry import all_options
from texgauge.sklearn import DescriptorTransformer, DivergenceTransformer, EntropyTransformer

KINDS = [DescriptorTransformer, DivergenceTransformer, EntropyTransformer]
LABELS = np.arange(12) % 2
IMAGES = np.array(
    [
        quantize(tg.color_fbm(32, (0.1, 0.7)[label], (50, 5, 10), np.diag([36, 9, 9]), rng=seed))
        for seed, label in enumerate(LABELS)
    ]
)


def test_rows_are_those_of_the_library():
    descriptor = tg.Multiscale()
    signatures = np.array([descriptor.describe(image) for image in IMAGES])
    assert np.array_equal(DescriptorTransformer().fit_transform(IMAGES), signatures[:, :-1])
    divergences = DivergenceTransformer().fit(IMAGES[:8]).transform(IMAGES[8:])
    assert np.array_equal(divergences, descriptor.divergence(signatures[8:], signatures[:8]))
    entropies = EntropyTransformer("distribution,dispersion", scales=2, bins=64, classes=4)
    gray = tg.to_gray(IMAGES[0])
    assert entropies.fit_transform(IMAGES[:1])[0].tolist() == [
        *tg.multiscale_entropy(gray, "distribution", scales=2, bins=64, binning="dequantized"),
        *tg.multiscale_entropy(gray, "dispersion", scales=2, classes=4),
    ]
    assert entropies.get_feature_names_out()[1] == "distribution_scale_2"


def test_default_columns_tell_neither_exposure_nor_size():
    bright = np.random.default_rng(1).integers(0, 256, (40, 40), np.uint8)
    assert np.ptp(EntropyTransformer().fit_transform([bright, bright // 4])) < 0.01
    assert np.ptp(EntropyTransformer(binning="range").fit_transform([bright, bright // 4])) > 0.2
    transformer = DescriptorTransformer()
    small, large = transformer.fit_transform([np.full((n, n), 90, np.uint8) for n in (32, 64)])
    assert small == pytest.approx(large, abs=1e-5)
    assert "noise" not in transformer.get_feature_names_out()


@pytest.mark.parametrize("kind", KINDS)
def test_the_conventions_of_an_estimator(kind):
    for check in ("no_attributes_set_in_init", "parameters_default_constructible", "set_params"):
        getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())
    with pytest.raises(NotFittedError):
        kind().transform(IMAGES)
    fitted = kind()
    expected = fitted.fit_transform(IMAGES)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).transform(IMAGES), expected)
    assert np.array_equal(clone(fitted).set_params(n_jobs=2).fit_transform(IMAGES), expected)
    assert len(set(fitted.get_feature_names_out())) == expected.shape[1]


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_any_size_equal_their_arrays(kind, tmp_path):
    images, names = [IMAGES[0], IMAGES[1, :25, :, 0]], [tmp_path / "a.png", tmp_path / "b.png"]
    for image, name in zip(images, names, strict=True):
        Image.fromarray(image).save(name)
    expected = kind().fit_transform(images)
    for given in (names, np.array(names, str), np.array(names, object)[:, None]):
        assert np.array_equal(kind().fit_transform(given), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", [IMAGES[0], IMAGES.reshape(12, -1), [], "a.png"])
def test_what_is_no_set_of_images_is_refused(kind, given):
    with pytest.raises((ValueError, TypeError), match=r"^X.*pass"):
        kind().fit(given)


def test_a_grid_search_picks_the_descriptor_that_sees_the_difference():
    def color(image):
        return image.mean(axis=(0, 1))

    model = make_pipeline(DivergenceTransformer(), KNeighborsClassifier(1, metric="precomputed"))
    grid = {"divergencetransformer__descriptor": [color, tg.Multiscale(rotation_invariant=True)]}
    search = GridSearchCV(model, grid, cv=3, error_score="raise").fit(list(IMAGES), LABELS)
    assert (search.best_index_, search.best_score_) == (1, 1)


def test_a_grid_search_reaches_the_entropys_options_in_a_union():
    features = make_union(EntropyTransformer("dispersion"), DescriptorTransformer("six-numbers"))
    model = make_pipeline(features, StandardScaler(), LogisticRegression())
    grid = {"featureunion__entropytransformer__classes": [2, 5]}
    search = GridSearchCV(model, grid, cv=3, error_score="raise").fit(IMAGES, LABELS)
    classes = search.best_params_["featureunion__entropytransformer__classes"]
    first = search.best_estimator_[0].transform(IMAGES[:1])[0, 0]
    assert first == tg.dispersion_entropy(tg.to_gray(IMAGES[0]), classes=classes)
    assert search.best_score_ == 1


def test_every_option_of_an_entropy_is_a_parameter_and_is_checked():
    assert all_options().keys() <= EntropyTransformer().get_params().keys()
    with pytest.raises(ValueError, match="r is a setting of sample"):
        EntropyTransformer(r=0.2).fit(IMAGES)


def test_masked_arrays_channels_and_volumes(tmp_path):
    stack = np.random.default_rng(0).integers(0, 256, (2, 3, 20, 22), dtype=np.uint8)
    inside, colors = np.tri(20, 22, 8, dtype=bool), stack.transpose(0, 2, 3, 1)

    def first(X, **options):
        return EntropyTransformer(binning="range", **options).fit_transform(X)[0].tolist()

    masked = np.ma.array(stack, mask=np.broadcast_to(~inside, stack.shape))
    assert first(masked[:, 0]) == [tg.distribution_entropy(stack[0, 0], mask=inside)]
    assert first(masked, m=(2, 2, 2)) == [tg.distribution_entropy(stack[0], (2, 2, 2), mask=inside)]
    each, joint = (
        [*map(tg.distribution_entropy, stack[0])],
        [tg.distribution_entropy(stack[0], channel_axis=0)],
    )
    assert first(colors, channel="each") == first(stack, channel="each", channel_axis=0) == each
    assert first(colors, channel="green") == first(colors, channel=1) == each[1:2]
    assert first(colors, channel="joint") == first(stack, channel_axis=0) == joint
    np.save(path := tmp_path / "a.npy", stack[0])
    assert (first([path], channel="each"), first([path], channel="joint")) == (each, joint)
    assert first([path], m=(1, 2, 2)) == [tg.distribution_entropy(stack[0], (1, 2, 2))]
    fitted = EntropyTransformer(channel="each").fit(colors)
    assert fitted.get_feature_names_out()[2] == "distribution_channel_2"
    with pytest.raises(ValueError, match="image 0 has another number of channels"):
        fitted.transform([colors[0, ..., :2]])
