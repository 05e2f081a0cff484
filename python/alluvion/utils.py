"""Helpers for a host program."""

import numpy as np


def get_np_struct_type(bitwidth: int) -> np.dtype[np.void]:
    """A NumPy dtype of just enough bytes for an integer of this width, the lowest byte first."""
    return np.dtype([(f"f{byte}", np.uint8) for byte in range((bitwidth + 7) // 8)])
