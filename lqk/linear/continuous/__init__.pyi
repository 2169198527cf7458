from .kernels import InformationKernel as InformationKernel
from .kernels import TrajectoryKernel as TrajectoryKernel
from .records import BoundarySolution as BoundarySolution
from .records import RecordEstimate as RecordEstimate
from .records import filter_record as filter_record
from .records import smooth_record as smooth_record
from .records import solve_boundary_problem as solve_boundary_problem
from .riccati import RiccatiFlows as RiccatiFlows
