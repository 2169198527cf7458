import pytest

from lqk.linear.sampled import passes


@pytest.fixture(params=["careful", "fast"])
def route(request, monkeypatch):
    """Run a test as small inputs go, and again with the fast route on offer in short stretches."""
    if request.param == "fast":
        monkeypatch.setattr(passes, "FAST_FROM_ROWS", 0)
        monkeypatch.setattr(passes, "_SCRATCH", 2**8)
    return request.param
