"""How this package's loops are compiled.

Numba's cache does not notice a change to a callee in another file, so no compiled function calls
into another module. Inner loops run over unsigned indices, which need no test for wrapping round
and so are vectorised.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_jit: Any = partial(numba.njit, cache=True, error_model="numpy", no_cfunc_wrapper=True)
compiled = _jit()
# A function that only compiled code calls needs no wrapper, and so compiles sooner.
internal = _jit(no_cpython_wrapper=True)
# One that allocates nothing need not count references either.
in_place = register_jitable(error_model="numpy", _nrt=False)
