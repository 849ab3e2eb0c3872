"""Integrals and draws of a density, by the best means that its model allows."""
