"""The choice of the base, the grids and the smoothing."""
