"""Survey answers as labels."""

from turnwatch_core.errors import InputError
from turnwatch_core.events import Satisfaction


def convert_stars_to_satisfaction(stars: float) -> Satisfaction:
    """The usual reading of a five-point CSAT scale: the top two boxes are satisfied."""
    if not 1 <= stars <= 5:
        raise InputError("a CSAT rating runs from 1 to 5")
    return "unsatisfied" if stars < 3 else "met" if stars < 4 else "satisfied"
