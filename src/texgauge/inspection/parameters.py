"""The constants of inspection that were tuned or chosen by judgment, with what they were tuned on.

Each section names its data as far as that is on record. docs/reference/detection.md describes them:

- *The tiles* are the magnetic tiles, of which every second defective one was used.
- *The five sets* are leather, fabric, commutator, solar cells and tire, of which all good images
  and every second defective one were used. Six whole strips of fabric also had a part.
- *Generated surfaces* are color fractals, with another seed than that of the published figures.

Constants that follow from theory or from a format stay where they are used. So do the allowances in
the table of `capture`, and the factors within single formulas. So do three that are compiled into
`detectors.filter_kernels`: a kernel is compiled again whenever a module that it imports changes, so
no module with kernels imports this one.

A change to the detectors or to the score changes what stored references compute. `storage` notices
that, and refuses them.
"""

import math

# The filters, and the calibration of every detector.
# Tuned on the tiles for 0.1.0, with generated surfaces in development.

#: The statistic of the filters is the mean z-score of this many channels.
FILTERS_TOP_K = 8
#: A filter response this weak is rounding error; it corresponds to about 0.05 in L.
FILTERS_NOISE_FLOOR = 1e-3
#: The bands along a region's rim end at these shares of its width, or of its height.
ZONE_BANDS = (0.05, 0.1, 0.2)
#: The spread of a channel is shrunk toward that of the median channel, which counts as this many
#: samples. A channel needs twice as many samples to be used.
SPREAD_PRIOR_SAMPLES = 4
#: No channel's peak is assumed to vary less than this, on the log scale.
MIN_PEAK_STD = 0.02

# The learned detectors. Tuned on the five sets.

#: The detectors are fitted to at most this many samples. All samples set the threshold.
MAX_FIT_SAMPLES = 64

WHITENING_TOP_K = 3
#: Strong edges in a good part blind this detector, so lower z-scores count as this.
WHITENING_Z_FLOOR = 2.0
#: Each channel is a kind of distance (0 for the patch, 1 for its mean color, 2 for its middle),
#: and the radius in patches of the square over which it is averaged.
WHITENING_CHANNELS = ((0, 0), (0, 1), (0, 3), (1, 0), (1, 1), (2, 0))
#: This many patches are taken from each level of each sample.
WHITENING_PATCHES = 2000
#: The strength of the pattern is evened out over a square that is this many patches across.
WHITENING_NEIGHBORHOOD = 19
#: Rounding to 8 bits is assumed to add this variance in CIELAB.
WHITENING_ROUNDING_VARIANCE = 0.02
#: No image counts as having less than this share of the samples' variance.
WHITENING_MIN_VARIANCE_SHARE = 0.05
#: A defect can fill a level with fewer patches than this, so that the level's median is no longer
#: that of a sound surface. There the median counts only up to the samples' mean.
WHITENING_MIN_PATCHES_FOR_MEDIAN = 1000
#: Shading is the median color of blocks. A side has at most this many, of at least this many
#: pixels, and this many pixels along each block are looked at.
SHADING_MAX_BLOCKS, SHADING_MIN_BLOCK_SIDE, SHADING_SAMPLED = 16, 96, 20

#: A random texture has no shapes to remember, so lower z-scores count as this.
SHAPES_Z_FLOOR = 2.0
#: Shapes are taken from the finest pyramid level with at most this many pixels.
SHAPES_MAX_PIXELS = 2400
#: The side of a patch, and the number of its principal components that are kept. The kernels need
#: the latter to be one less than a multiple of 4.
SHAPES_PATCH, SHAPES_COMPONENTS = 7, 15
#: This many patches are taken from each sample, and at most this many of all are remembered.
SHAPES_PER_SAMPLE, SHAPES_MEMORY = 400, 1024
#: A remembered patch stands for at least this many.
SHAPES_MIN_PATCHES_PER_ENTRY = 16
#: A patch is divided by the root of its energy plus this many median energies, so that faint
#: patches stay faint.
SHAPES_SOFTENING = 5
#: Each channel averages the distances over a square of one of these widths.
SHAPES_WIDTHS = (3, 7)

# Those of structure were tuned on wood too.

#: Samples have a design if the place explains this share of the variance of their edges. It is 0.7
#: on the solar cells, 0.3 on the tire, 0.1 on boards of wood, and at most 0.02 on the other sets.
STRUCTURE_MIN_SHARE = 0.05
#: Their proportions must also agree within this factor.
STRUCTURE_MAX_STRETCH = 1.3
#: That is judged on this many samples.
STRUCTURE_PREVIEWS = 8
#: Edges are taken from the finest pyramid level with at most this many pixels.
STRUCTURE_MAX_PIXELS = 40_000
#: A patch has this many principal components. The kernels need one more than a multiple of 4.
STRUCTURE_COMPONENTS = 17
#: This many patches are taken from each sample, and at most this many of all are remembered.
STRUCTURE_PER_SAMPLE, STRUCTURE_MEMORY = 800, 4096
#: A remembered patch stands for at least this many.
STRUCTURE_MIN_PATCHES_PER_ENTRY = 8
#: A patch is divided by the root of its energy plus this many median energies.
STRUCTURE_SOFTENING = 1
#: Patches at opposite sides of a surface are as far apart as this many deviations of a patch.
STRUCTURE_PLACE_WEIGHT = 2.0
#: Each channel averages the distances over a square of one of these widths.
STRUCTURE_WIDTHS = (3, 7)
#: On such a part it sees more than the filters, and counts this many times as much.
STRUCTURE_WEIGHT = 2.0
#: Its map is coarse, so in the heat map it has only this share of that weight.
STRUCTURE_HEAT_SHARE = 0.25

#: The network counts this many times as much as another detector.
NETWORK_WEIGHT = 3.0
#: The whole surface is resized to a number of pixels in this range.
NETWORK_MIN_PIXELS, NETWORK_MAX_PIXELS = 64_000, 200_000
#: A large surface is also seen in tiles, at this scale.
NETWORK_DETAIL_SCALE = 0.5
#: A view with more tokens than this is cut into tiles of this side and overlap, in tokens.
NETWORK_MAX_TOKENS, NETWORK_TILE_SIDE, NETWORK_TILE_OVERLAP = 1200, 32, 2
#: This many tokens are taken from each sample, and at most this many of all are remembered.
NETWORK_PER_SAMPLE, NETWORK_MEMORY = 1024, 16_384
#: This share of the mean variance is added to the diagonal of the tokens' covariance.
NETWORK_RIDGE = 0.01

#: No detector's statistic is assumed to vary less than this.
MIN_STATISTIC_STD = 0.2
#: The sum without the slow detectors counts too, after this many deviations are taken off it.
FAST_SUM_PENALTY = 2.0
#: Above this z-score the filters name a defect, even if another detector responds more.
FILTERS_NAMING_Z = 3.0
#: Every detector has at least this weight in the heat map, so that a good surface has one too.
MIN_HEAT_WEIGHT = 0.5

# The limits of the tests, and the reason of a verdict. Those of 0.1.0 were developed on generated
# surfaces and the tiles; the data of later changes is not on record. Tuples of four are for color,
# contrast, roughness and the local test.

#: A test scores 1 this many deviations above its median on good samples. The local test gets most
#: of the false rejects: its faults are the faint ones, while a global change moves every pixel.
LIMIT_STDS = (3.0, 3.0, 3.0, 1.8)
#: No limit is lower than this. A normal variable exceeds it often, so it only matters for samples
#: that are nearly identical.
MIN_LIMITS = (2.0, 2.0, 2.0, 1.0)
#: Light and lots vary with longer tails than a normal variable. So a global limit is at least this
#: factor times the farthest sample, unless that is more than this many deviations.
TAIL_FACTOR, TAIL_MAX_STDS = 1.1, 5.5
#: The local statistic of a median good sample, in deviations. One deviation then raises the local
#: score by a quarter, about as it does a global one, so that one threshold suits both.
LOCAL_MEDIAN = 2.5
#: No global feature is assumed to vary less than this: in ΔE, and as a share of a variance.
MIN_GLOBAL_STD = {"color": 0.05, "contrast": 0.005, "roughness": 0.005}
#: A product has at most this many color variants, each with at least this many samples.
MAX_VARIANTS, MIN_VARIANT_SAMPLES = 8, 3
#: Two variants are at least this many of their own deviations apart, and this ΔE. For comparison,
#: the two halves of an even spread of colors are 3.5 deviations apart.
VARIANT_MIN_STDS_APART, VARIANT_MIN_DELTA_E = 8.0, 2.0
#: The color within a variant is assumed to vary by at least this ΔE.
MIN_VARIANT_STD = 0.05
#: A surface whose pixels deviate by less than this ΔE is blank.
BLANK_DELTA_E = 0.1
#: An image from a changed camera scores at least this many thresholds.
CAPTURE_SCORE = 2.0
#: A JPEG may have lost faint defects if its quality is under libjpeg's default, and its steps are
#: also this many times as coarse as the samples'. Both are chosen by judgment.
SAFE_JPEG_QUALITY, MAX_JPEG_COARSENING = 75, 2.0
#: The sites of a Bayer mosaic differ by at least this share of the brightness, which is more than
#: the odd and even pixels of a gray sensor do, and its greens by at most this share of that. Its
#: peak in the spectrum is this many times any other fine one, and this share of the frames have
#: it. These are chosen by judgment, and were tried on the five sets and on generated weaves.
MOSAIC_MIN_CONTRAST, MOSAIC_GREEN_MISMATCH = 0.02, 0.2
MOSAIC_PROMINENCE, MOSAIC_AGREEMENT = 3.0, 0.85
#: A commissioning report draws spots of these ΔEs, and of these multiples of a hundredth of the
#: surface's side. It does so on this many parts, or on fewer once it has seen this many pixels.
#: They are chosen for the time that they take: three checks for each size and part.
TRIAL_DELTA_ES, TRIAL_SIZES = (2, 3, 5, 8, 13, 20, 40), (1, 2, 4, 8)
TRIAL_PARTS, MIN_TRIAL_PARTS, TRIAL_PIXELS = 30, 6, 10_000_000
#: Chance seldom fails a good sample by this many thresholds. Global scores are squared distances,
#: so the local equivalent is the root.
CLEAR_FAILURE, CLEAR_LOCAL_FAILURE = 2.0, 2.0**0.5
#: A change of H by this many standard errors is reported as roughness.
CLEAR_HURST_Z = 3.0
#: Defects seldom raise the roughness score to this many thresholds; another texture does.
OTHER_TEXTURE_SCORE = 10.0
#: What covers more than this share of a surface is not local.
MAX_LOCAL_SHARE = 0.75

# Tracing and listing defects. The rules for thin scratches and for sharp edges were made for
# mottled surfaces. Those for skirts, following lines and lesser defects were tuned on every second
# defective image of wood and of leather. No other data is on record.

#: A defect that is this many times as long as it is wide is a line.
LINE_ASPECT = 5
#: A gap in a line is bridged up to this share of its length.
LINE_GAP = 1 / 3
#: If the worst place is a line over this share of the surface's shorter side, it is a defect even
#: on another texture.
LONG_LINE = 0.5
#: These are shares of the highest heat. A defect must stand out somewhere above the first. It may
#: start anywhere above the second, which is also where its surroundings end. It has no pixels below
#: the third.
HEAT_PEAK, HEAT_CORE, HEAT_SUPPORT = 0.75, 0.35, 0.15
#: These are distances from the Gaussian of the surroundings, in deviations. A defect ends at the
#: first. Above the second a pixel is an outlier, and above the third it is clearly a defect. Above
#: the fourth it is so even next to another defect.
Z_EDGE, Z_OUTLIER, Z_DISTINCT, Z_OBVIOUS = 3.0, 3.5, 5.0, 8.0
#: Pixels are one plain stain if their mean deviates by this share of their mean deviation.
STAIN_UNIFORMITY = 0.9
#: A defect is named by its color if the ΔE of its mean is this share of its pixels' mean ΔE.
NAMING_UNIFORMITY = 0.5
#: Bays in a defect belong to it if their radius is below this share of the root of its area.
BAY_RADIUS = 0.5
#: The rings around a defect belong to it while they have this many times the variance of the
#: surroundings, out to this share of the root of its area.
SKIRT_VARIANCE, SKIRT_REACH = 1.5, 0.15
#: A defect is sought after smoothing by each of these Gaussians, whose deviations are in pixels.
TRACE_SIGMAS = (0, 1.2, 3.0)
#: On a mottled surface, pixels are also compared with their mean under this Gaussian.
HIGH_PASS_SIGMA = 3.0
#: Pieces of a defect are joined if they touch after growing by this many pixels.
TRACE_GAP = 2
#: The surroundings are at least this many pixels wide, and this many of their pixels are used.
TRACE_MARGIN, TRACE_SAMPLED = 8, 800
#: Around a defect of twice this size they are this wide, which keeps its outline steadier.
TRACE_WIDE_MARGIN = 24
#: A window with more pixels is traced on a coarser level of the pyramid.
TRACE_MAX_PIXELS = 400 * 400
#: Rounding to 8 bits is assumed to add this variance in CIELAB.
TRACE_ROUNDING_VARIANCE = 0.05
#: A defect that is this many times as long as it is wide is followed past its ends, in steps of
#: this many pixels, until more than this many steps in a row show nothing.
FOLLOW_ASPECT, FOLLOW_STEP, FOLLOW_MAX_MISSES = 4, 12, 2
#: It goes on while its contrast is this many deviations, and this share of the defect's ΔE:
#: the first share for a hairline, and the second for a wider band.
FOLLOW_Z, FOLLOW_FADING = 3.0, (0.1, 0.35)
#: A lesser defect, which would pass alone, must be a line or stand out by this many deviations.
Z_LESSER = 7.0
#: The search for those ends at the first place that is none. Where the verdict hangs on it, since
#: some defects are tolerated, it ends after this many.
MAX_MISSES_IF_TOLERATED = 3
#: The list of defects ends at this length. What is left then fails, whatever the tolerances.
MAX_DEFECTS = 500
#: It also ends after this many places whose colors do not stand out, or after the second number if
#: the whole texture is another.
MAX_FAINT_PLACES, MAX_FAINT_PLACES_OTHER_TEXTURE = 25, 2
#: A defect is distinct if the detectors respond this many times as much to it as to all the rest.
PROMINENCE = 1.5
#: Suppress responses whose receptive field is at most this many times the defect's length.
SUPPRESSION_LENGTHS = 8

# Framing. No data is on record, but the tests hold these values to generated frames and to the
# photographs of tires, solar cells, commutators and webs.

#: This many samples decide the framing, and this share of them must agree.
FRAMING_PREVIEWS, FRAMING_AGREEMENT = 9, 0.75
#: A part is sought at every second, third … pixel of an image with a longer side than this.
PART_SEARCH_SIDE = 768
#: This share of the frame's border must be background.
MIN_BACKGROUND_SHARE = 0.7
#: The noise of a plain background, as the median ΔE from its smooth shading, is at most this.
MAX_BACKGROUND_NOISE = 6.0
#: A part differs from the background by this many times that noise, and by this ΔE.
PART_MIN_NOISES, PART_MIN_DELTA_E = 3.0, 1.5
#: A part covers at least this share of the frame.
PART_MIN_AREA = 0.01
#: What was found is only a highlight if the area that differs from the background by this share of
#: the least difference of a part is this many times as large.
HIGHLIGHT_FAINT_SHARE, HIGHLIGHT_AREA_RATIO = 0.5, 2.5
#: An outline is fitted from this many starting poses, each refined in this many steps.
OUTLINE_STARTS, OUTLINE_STEPS = 4, 8
#: No outline is assumed to repeat better than this, in pixels.
OUTLINE_MIN_TOLERANCE = 1.5
#: Parts whose outlines differ by more than this share of the radius have no common outline.
OUTLINE_MAX_MISFIT = 0.1
#: Uneven light changes the sRGB of a web by less than the first, and the logarithm of its grain by
#: less than the second.
WEB_SHADING, WEB_GRAIN = 0.1, math.log(2.5)
#: As shares of the frame, a backdrop is at least this wide, and a selvage at most this.
MIN_BACKDROP_WIDTH, MAX_SELVAGE_WIDTH = 0.015, 0.05
#: A selvage differs from the body next to it by this many deviations.
SELVAGE_Z = 5.0
#: The sRGB and the log grain of a web's cells are assumed to vary by at least this.
WEB_MIN_STD = (0.004, 0.004, 0.004, 0.03)
#: This many cells beyond the selvage are left out too.
SELVAGE_MARGIN = 2

# Faint parts. Chosen on the outlines that they give on the tire.

#: A faint part is sought at no more pixels a side than this, in means of this many a side.
FAINT_SEARCH_SIDE, FAINT_SMOOTHING = 400, 5
#: What is narrower than this share of its widest place belongs to the background.
FAINT_MIN_WIDTH = 0.3
#: On the samples, the area that is found must repeat within this share.
FAINT_MAX_AREA_CHANGE = 0.15

# Pieces, holes and labels. Chosen by judgment, and tried on generated parts only.

#: A further piece has at least this many pixels of a `Foreground`, and a hole this many.
PIECE_MIN_PIXELS, HOLE_MIN_PIXELS = 40, 8
#: The area of a piece stays within this factor of its usual one.
PIECE_AREA_RATIO = 1.5
#: A part with more holes and pieces than this is a mesh, whose holes are its texture.
LAYOUT_MAX_FEATURES = 200
#: So is one of which the holes, with their rims, leave less than this share.
LAYOUT_MIN_SURFACE = 0.25
#: A feature has a fixed place if it repeats within this share of the part's radius.
LAYOUT_MAX_MISFIT = 0.05
#: It may then be off by this many times as much as on the samples, and by this many pixels.
LAYOUT_SLACK, LAYOUT_MIN_TOLERANCE = 2.0, 2.0
#: Poses are tried for this many features, since some may be missing.
LAYOUT_ANCHORS = 3
#: Poses fit equally well if the mean roots of their gaps, in pixels, differ by less than this.
LAYOUT_TIE = 0.05
#: On a part with holes, the global tests use the levels that always have this many 3 × 3 squares.
LAYOUT_MIN_SQUARES = 16
#: What stands out is a label on a panel if it covers less than the first share of the frame and
#: strays by less than the second share of its size.
LABEL_MAX_AREA, LABEL_MAX_STRAY = 0.18, 0.5
#: If it strays by at most a pixel, it may cover this share.
FIXED_LABEL_MAX_AREA = 1 / 3
#: A label's edges are left out, with this many pixels to spare, if they repeat within as many.
LABEL_MARGIN = 2

# Boards and strips. Chosen on the good images of wood, and on generated strips.

#: The belt ends at this share of the strip's difference from it. That limit must be this many
#: times the belt's noise, and this much in sRGB.
STRIP_LIMIT_SHARE, STRIP_MIN_NOISES, STRIP_MIN_LIMIT = 0.3, 1.5, 0.02
#: An edge is sharp and straight if this many times the limit is reached within this share of the
#: frame from a line. Light that falls off toward the sides takes longer.
STRIP_SHARP_FACTOR, STRIP_MAX_RAGGEDNESS = 1.5, 0.015
#: This many more pixels along an edge are left out. From 0.5 to 4, the AUROC on every second
#: defective board stays between 0.96 and 0.97.
STRIP_MARGIN = 2.5
#: The samples' strips take at least this share of the frame's length.
STRIP_MIN_LENGTH = 0.98
#: A piece with less than this share of the area of the largest is dirt on the belt.
STRIP_MIN_PIECE = 0.03
#: A gap across a strip lies between two boards if it is wider than this share of the strip.
STRIP_MIN_GAP = 0.1

# Samples and their smallest faults. No data is on record.

#: A fold needs two other parts to estimate a spread.
MIN_PARTS = 3
#: A turned copy, even if it was compressed again, is nearer than this share of the usual distance
#: between samples.
COPY_DISTANCE = 0.15
#: Marks are drawn into this many samples, in half of them each way along a direction of color.
MARKED_SAMPLES = 20
#: Marks keep this share of the region's shorter side away from its rim.
MARK_RIM = 0.1

# Bad samples, repeats and teaching. Tuned on the five sets and wood, with a tenth of the samples
# replaced by defective ones for the first, and with the tiles for the repeats.

#: Among fewer parts, neither a bad one nor a repeat can be told from chance.
MIN_PARTS_TO_SET_ASIDE = 12
#: The search for bad samples starts from this share, which it trusts.
CORE_SHARE = 0.75
#: A sample with this score is bad. Rare good parts come near it, so a lower bar costs good parts.
BAD_SCORE = 2.5
#: The rest is judged by a fit to this share. The samples count as unsorted if the second share of
#: them, and at least two, are bad, or are this many deviations out in every detector.
TRIMMED_SHARE, UNSORTED_SHARE, AGREED_Z = 0.85, 0.04, 1.7
#: Of unsorted samples, those with this local score are set aside too, up to this share of all.
SUSPECT_SCORE, MAX_SUSPECTS = 1.2, 0.12
#: Photographs of one part have a phase correlation at least this share of the way from that of any
#: two samples to 1, and this many times the distance from its first decile to its median above it.
REPEAT_CORRELATION, REPEAT_SPREADS = 0.18, 8.0
#: A mark passes if its signature and its color have these cosines with those of a taught one. On
#: wood, the signatures of real defects reach 0.89 with those of harmless dark marks.
ACCEPTED_COSINE, ACCEPTED_COLOR_COSINE = 0.9, 0.7
#: Its signature may be this many times as strong, and the mark this many times as long or slender.
ACCEPTED_GROWTH, ACCEPTED_STRETCH = 1.3, 2.0
#: A part is taught until it passes by this factor, and by at most this many marks.
TEACHING_MARGIN, MAX_ACCEPTED_MARKS = 1.1, 100
#: A defect is named after a known one whose signature has this cosine with its own. Going by the
#: color too named fewer of the leather's defects rightly.
NAMING_COSINE = 0.75
#: A few known defects say little, so their discriminant adds this many mean variances to the
#: diagonal of the covariance. No defect counts with a higher z-score than the second number. Both
#: were tuned on every second defective tile too.
DISCRIMINANT_RIDGE, DISCRIMINANT_MAX_Z = 3.0, 4.0

# Drift. No data of the tuning is on record; docs/explanation/inspection.md gives the rate of false
# warnings on generated surfaces.

#: The newest part has this weight in the moving mean.
DRIFT_WEIGHT = 0.15
#: A part counts as at most this many deviations from the moving mean, however bad it is.
DRIFT_MAX_STEP = 2.5
#: A warning is given at this many standard errors.
DRIFT_LIMITS = {"color": 4.6, "contrast": 4.4}
