from . import bitsets as bitsets
from . import fuzzy as fuzzy
from . import gather as gather
from . import grid as grid
from . import pairs as pairs
from . import sliding as sliding
from . import sweep as sweep
from . import wedges as wedges
