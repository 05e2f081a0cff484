"""Runs a design over a grid of parameters, and finds the points that nothing beats."""

from alluvion.search.explore import explore
from alluvion.search.results import Exploration, Point

__all__ = ["Exploration", "Point", "explore"]
