"""`customize` and what it gives, under the module name that Allo's programs import them from."""

from alluvion.primitives import Partition
from alluvion.schedule import Schedule, customize

__all__ = ["Partition", "Schedule", "customize"]
