from .calibration.protocol import calibrate as calibrate
from .calibration.scales import Scale as Scale
from .core.color import to_lab as to_lab
from .core.gray import to_gray as to_gray
from .descriptors.c2o import C2O as C2O
from .descriptors.c2o import RC2O as RC2O
from .descriptors.lbp import ColorLBP as ColorLBP
from .descriptors.multiscale import Multiscale as Multiscale
from .inspection.learning import learn as learn
from .inspection.storage import load_reference as load_reference
from .io.images import read_image as read_image
from .synthesis.color import color_fbm as color_fbm
from .synthesis.fractal import fbm as fbm
from .synthesis.mix import mix2d as mix2d

__version__: str
