from .folder import read_run as read_run
from .plotting import plot as plot
