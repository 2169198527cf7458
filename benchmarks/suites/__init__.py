"""asv's benchmark folder. asv imports it by itself, outside the `benchmarks` package."""

import sys
from pathlib import Path

# At the end of the path, so that the checkout does not shadow the lqk that asv installed.
sys.path.append(str(Path(__file__).resolve().parents[2]))
