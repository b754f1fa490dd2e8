from . import pairs as pairs
from . import pixels as pixels
from . import ranks as ranks
from . import windows as windows
