"""The compiled loops that several measures share. Each module, and Numba, loads on first use.

A kernel that only one measure needs lies beside that measure. In all of them, indices in hot loops
are unsigned, which spares the check for negative ones and lets them vectorize. Loops stand where
array expressions would be shorter, since those take seconds to compile. A constant that one kernel
passes to another is cast, as in ``np.intp(3)``, or the callee would be compiled again for that very
number.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
