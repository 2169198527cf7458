"""Linear-quadratic optimal control, with constraints that hold at all times."""

from .contacts import Contact
from .plan import Plan
from .problem import InfeasibleError, PathConstraint, Waypoint
from .solve import solve_lq

__all__ = ["Contact", "InfeasibleError", "PathConstraint", "Plan", "Waypoint", "solve_lq"]
