"""The multiscale descriptor, written plainly from its page in the manual."""

import math

import numpy as np

#: Counterclockwise from the right, as (down, right).
RING = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]


def level(lab, inside, number):
    """Return the mean color of each block of a level, or NaN unless it is wholly inside."""
    rows, cols = np.nonzero(inside)
    size = 2**number
    blocks = (rows - rows.min()) // size, (cols - cols.min()) // size
    counts = np.zeros((blocks[0].max() + 1, blocks[1].max() + 1, 1))
    sums = np.zeros((*counts.shape[:2], 3))
    np.add.at(counts, blocks, 1)
    np.add.at(sums, blocks, lab[rows, cols])
    return np.where(counts == size**2, sums / size**2, np.nan)


def level_statistics(colors):
    rows, cols = np.nonzero(~np.isnan(colors[..., 0]))
    padded = np.pad(colors, [(1, 1), (1, 1), (0, 0)], constant_values=np.nan)
    rings = np.stack([padded[rows + 1 + down, cols + 1 + right] for down, right in RING], axis=1)
    complete = ~np.isnan(rings).any(axis=(1, 2))
    rings, centers = rings[complete], colors[rows, cols][complete, None]
    codes = 2 ** np.arange(8) @ (rings >= centers - 1e-9)
    patterns = np.array([np.bincount(channel, minlength=256) for channel in codes.T])
    squares = len(rings)
    differences = rings[:, :4] - 2 * centers + rings[:, 4:] if squares else np.zeros((1, 4, 3))
    by_angle = (differences[..., :, None] * differences[..., None, :]).mean(axis=0)
    laplacian = differences[:, 0, 0] + differences[:, 2, 0]
    return {
        "squares": squares,
        "moments": [(by_angle[0] + by_angle[2]) / 2, (by_angle[1] + by_angle[3]) / 2],
        "directions": by_angle[:, 0, 0],
        "laplacian": [
            np.mean(x) for x in (laplacian**2, abs(laplacian), laplacian * abs(laplacian))
        ],
        "patterns": patterns,
    }


def statistics(lab, inside):
    levels = [level_statistics(level(lab, inside, number)) for number in range(4)]
    stats = {name: np.array([sums[name] for sums in levels]) for name in levels[0]}
    stats["patterns"] = np.vstack([stats["patterns"][:3, 0], stats["patterns"][0, 1:]])
    colors = lab[inside]
    return stats | {
        "pixels": len(colors),
        "mean": colors.mean(axis=0),
        "covariance": np.cov(colors.T, bias=True),
    }


def floored(matrix):
    return matrix + (np.trace(matrix) / 1000 + 1e-6) * np.eye(3)


def centered_logs(values):
    return np.log(values) - np.mean(np.log(values))


def fisher(m):
    return [math.atanh(m[i, j] / math.sqrt(m[i, i] * m[j, j])) for i, j in ((0, 1), (0, 2), (1, 2))]


def pattern_roots(counts, by_length):
    classes = {}
    for code, count in enumerate(counts):
        bits = format(code, "08b")
        changes = sum(bits[k] != bits[k - 1] for k in range(8))
        key = "mixed" if changes > 2 else bits.count("1") if by_length else code
        classes[key] = classes.get(key, 0) + count
    return np.sqrt(np.array(list(classes.values())) / sum(counts))


def groups(stats):
    """The default descriptor's features, for a region that has all four levels."""
    energies = [
        [np.log(np.linalg.eigvalsh(floored(m))).mean() for m in two] for two in stats["moments"]
    ]
    (a0, d0), (a1, d1), (_, d2), (_, d3) = energies
    spread, shares = floored(stats["covariance"]), np.array([2, 2, 2, 1]) / 7
    details = [floored((axes + diagonals) / 2) for axes, diagonals in stats["moments"]]
    directions = stats["directions"] + 1e-6
    profile = np.array([np.log((h + v) * (r + f)) / 2 for h, r, v, f in directions])
    by_level = {
        "detail_color": [[*fisher(m), *centered_logs(np.diag(m)) / 2] for m in details],
        "profile": profile - np.average(profile, weights=shares),
        "orientation": [centered_logs(four) for four in directions],
        "peakedness": [np.log((x2 + 1e-6) / (x1**2 + 1e-6)) for x2, x1, _ in stats["laplacian"]],
        "skew": [signed / (x2 + 1e-6) for x2, _, signed in stats["laplacian"]],
    }
    return {
        **{name: np.transpose(rows) * np.sqrt(shares) for name, rows in by_level.items()},
        "lightness": stats["mean"][0],
        "chroma": stats["mean"][1:],
        "variances": np.log(np.diag(spread)),
        "balance": centered_logs(np.diag(spread)),
        "correlations": fisher(spread),
        "grain": 0.68 * a0 + 0.25 * d0 + 0.04 * a1 + 0.03 * d1,
        "slope": -0.73 * a0 + 0.53 * d0 + 0.05 * a1 + 0.11 * d1 + 0.03 * d2 + 0.01 * d3,
        "fine_patterns": pattern_roots(stats["patterns"][0], False),
        "coarse_patterns": [pattern_roots(counts, False) for counts in stats["patterns"][1:3]],
        "chroma_patterns": [pattern_roots(counts, True) for counts in stats["patterns"][3:]],
    }


def divergence(first, second, terms):
    """From the `statistics` of two images, and the weight and knee of each group."""
    a, b = groups(first), groups(second)
    d2 = {name: np.sum(np.subtract(a[name], b[name]) ** 2) for name in a}
    noise = 1 / first["squares"][0] + 1 / second["squares"][0]
    color = (d2["lightness"] + d2["chroma"]) / 0.2**2
    grain, slope = d2["grain"] / (9 * noise * 0.75), d2["slope"] / (9 * noise / 3)
    evidence = 100 * (1 - math.exp(-slope) / math.sqrt((1 + color) * (1 + grain)))
    return evidence + sum(
        t.weight * math.log(1 + d2[name] / t.knee**2) for name, t in terms.items()
    )


def small_textures(count, side=40):
    """8-bit color images in whole numbers, the same on every machine, and each unlike the rest."""
    row, col, channel = np.ogrid[:side, :side, 1:4]
    for number in range(count):
        noise = (row * row * 29 + col * col * 13 * channel + row * col * (number + 3)) % 97
        yield (20 + 9 * number % 90 + noise * (number % 4 + 1) // 4 + col // channel).astype(
            np.uint8
        )
