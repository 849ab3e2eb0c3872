"""Base measures, and the maps of their columns."""
