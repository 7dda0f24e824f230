"""The forest layout, its growers, and finding leaves. NumPy and numba only."""
