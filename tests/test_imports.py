import subprocess
import sys

import lqk


def loaded_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def test_importing_lqk_loads_nothing_heavy():
    assert not loaded_after("import lqk") & {"numpy", "scipy", "numba"}


def test_the_library_needs_no_harness():
    names = [name for name in lqk.__all__ if name != "plot"]
    loaded = loaded_after(f"import lqk; [getattr(lqk, name) for name in {names}]")
    assert not loaded & {"hydra", "pandas", "matplotlib", "seaborn", "scipy.stats"}
