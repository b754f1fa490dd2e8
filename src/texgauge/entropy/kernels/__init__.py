"""Compiled counting loops: arrays in, counts out. Each module, and Numba, loads on first use.

Indices in hot loops are unsigned, which spares the check for negative ones and lets them vectorize.
Loops stand where array expressions would be shorter, since those take seconds to compile.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
