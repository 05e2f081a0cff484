"""Process networks, each written as a region and, in `graphs.cpp`, for SystemC."""
