"""How this package's loops are compiled.

Numba's cache does not notice a change to a callee in another file, so no compiled function calls
into another module. Inner loops run over unsigned indices, which need no test for wrapping round
and so are vectorised.
"""

import numba
import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

compiled = numba.njit(cache=True, error_model="numpy")
# A function that only compiled code calls needs no wrapper, and so compiles sooner.
internal = numba.jit(cache=True, error_model="numpy", no_cpython_wrapper=True)  # type: ignore[call-overload]
