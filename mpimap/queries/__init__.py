"""The public Density and what can be asked of it."""
