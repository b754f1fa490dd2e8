"""Plain references for the color code, from the definitions. They import nothing from texgauge."""

import itertools
import math

import numpy as np

SRGB_TO_XYZ = [
    [0.412453, 0.357580, 0.180423],
    [0.212671, 0.715160, 0.072169],
    [0.019334, 0.119193, 0.950227],
]
CIERGB_TO_XYZ = [[0.49, 0.31, 0.20], [0.17697, 0.81240, 0.01063], [0, 0.01, 0.99]]
#: (rows down, columns right) for distances 1, 3, 5, 7 and angles 0°, 45°, 90°, 135°.
OFFSETS = [
    offset
    for straight, diagonal in ((1, 1), (3, 2), (5, 4), (7, 5))
    for offset in ((0, straight), (-diagonal, diagonal), (-straight, 0), (-diagonal, -diagonal))
]


def convert(image, space):
    """Convert sRGB floats to a space."""
    image = np.asarray(image, float)
    rgb = np.where(image <= 0.04045, image / 12.92, (abs(image + 0.055) / 1.055) ** 2.4)
    if space == "sensor":
        return rgb
    # Sums of products give equal pixels equal results, which a matrix product may not.
    xyz = (rgb[..., None, :] * SRGB_TO_XYZ).sum(axis=-1)
    if space == "ciergb":
        return (xyz[..., None, :] * np.linalg.inv(CIERGB_TO_XYZ)).sum(axis=-1)
    ratios = xyz / (0.95047, 1, 1.08883)
    x, y, z = np.where(ratios > 0.008856, np.cbrt(ratios), 7.787 * ratios + 16 / 116).T
    lab = np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)]).T
    lab[np.ptp(rgb, axis=-1) == 0, 1:] = 0
    return lab


def c2o(colors, inside, offsets=OFFSETS, relative=False):
    """Return the mean and covariance, averaged over the offsets that have a pair, or None."""
    pixels = {place for place in np.ndindex(inside.shape) if inside[place]}
    means, covariances = [], []
    for down, right in offsets:
        pairs = [(*p, *q) for p in pixels if (q := (p[0] + down, p[1] + right)) in pixels]
        if pairs:
            y, x, y_moved, x_moved = np.transpose(pairs)
            differences = colors[y_moved, x_moved] - colors[y, x]
            means.append(differences.mean(axis=0))
            centered = differences - means[-1]
            covariances.append(centered.T @ centered / len(pairs))
    if not means:
        return None
    shift = colors[inside].mean(axis=0) if relative else 0
    return np.mean(means, axis=0) + shift, np.mean(covariances, axis=0)


def lbp_counts(colors, inside, cross):
    around = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    channels = list(itertools.product(range(3), repeat=2)) if cross else [(0, 0), (1, 1), (2, 2)]
    centers, others = np.transpose(channels)
    counts = np.zeros((len(channels), 256), int)
    for y, x in itertools.product(range(1, len(colors) - 1), range(1, colors.shape[1] - 1)):
        if inside[y - 1 : y + 2, x - 1 : x + 2].all():
            ring = np.array([colors[y + dy, x + dx] for dy, dx in around])
            codes = 2 ** np.arange(8) @ (ring[:, others] >= colors[y, x, centers])
            counts[range(len(channels)), codes] += 1
    return counts


def six_numbers(lab, inside):
    second_differences = [
        lab[y, x - 1] - 2 * lab[y, x] + lab[y, x + 1]
        for y in range(len(lab))
        for x in range(1, lab.shape[1] - 1)
        if inside[y, x - 1 : x + 2].all()
    ]
    return [
        *lab[inside].mean(axis=0),
        *np.log(np.mean(np.square(second_differences), axis=0) + 1e-6),
    ]


def gaussian_divergence(first, second, ridge):
    """The textbook divergence, in both directions."""
    total = 0
    for (mean_p, p), (mean_q, q) in ((first, second), (second, first)):
        p, q, d = p + ridge * np.eye(3), q + ridge * np.eye(3), mean_q - mean_p
        log_ratio = math.log(np.linalg.det(q) / np.linalg.det(p))
        total += (np.trace(np.linalg.solve(q, p)) + d @ np.linalg.solve(q, d) - 3 + log_ratio) / 2
    return total


def histogram_divergence(first, second):
    """From counts, one histogram per row."""
    total = 0
    for a, b in zip(first + 0.5, second + 0.5, strict=True):
        for p, q in zip(a / a.sum(), b / b.sum(), strict=True):
            total += p * math.log(p / q) + q * math.log(q / p)
    return total


def retrieval(divergences, labels, groups):
    """Per class, precision, average precision and confusions, over every way to break the ties."""
    classes = max(labels) + 1
    precision, average, confusion = np.zeros(classes), np.zeros(classes), np.zeros((classes,) * 2)
    for query, query_label in enumerate(labels):
        size = list(labels).count(query_label)
        others = [
            i for i, c in enumerate(labels) if i != query and groups[c] == groups[query_label]
        ]
        values = sorted({divergences[query][i] for i in others})
        ties = [[i for i in others if divergences[query][i] == value] for value in values]
        orders = list(itertools.product(*map(itertools.permutations, ties)))
        for order in orders:
            ranking = [query_label, *(labels[i] for tie in order for i in tie)]
            weight = 1 / len(orders) / size
            precision[query_label] += weight * ranking[:size].count(query_label) / size
            ranks = [rank for rank, label in enumerate(ranking, 1) if label == query_label]
            average[query_label] += weight * sum(n / rank for n, rank in enumerate(ranks, 1)) / size
            for label in ranking[1:size]:
                confusion[query_label, label] += weight / (size - 1)
    return precision, average, confusion
