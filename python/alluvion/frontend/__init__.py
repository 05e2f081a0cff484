"""Models from other frameworks. Importing this does not import them."""

from alluvion.frontend.pytorch import from_pytorch

__all__ = ["from_pytorch"]
