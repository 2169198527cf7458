from . import example5 as example5
from . import witsenhausen as witsenhausen
from .problem import Problem as Problem
from .team import Agent as Agent
from .team import Team as Team
