"""What makes numba compile the kernels in half its usual time."""
