from .scoring import Score as Score
from .scoring import score as score
from .team import problem as problem
