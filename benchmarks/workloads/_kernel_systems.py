"""Systems shared by the kernels' workloads and comparisons."""

import numpy as np
from scipy.linalg import block_diag


def oscillators(n):
    """Return F, G and H of n/2 damped oscillators whose sum is observed, in a random basis."""
    rng = np.random.default_rng(n)
    frequencies, damping = rng.uniform(0.5, 3, n // 2), rng.uniform(0.05, 0.5, n // 2)
    blocks = [[[0, 1], [-w * w, -2 * z * w]] for w, z in zip(frequencies, damping, strict=True)]
    basis = np.linalg.qr(rng.normal(size=(n, n)))[0]
    return basis @ block_diag(*blocks) @ basis.T, basis[:, 1::2], basis[:, ::2].sum(axis=1)[None]
