from .kernel import Centers as Centers
from .kernel import even_centers as even_centers
