"""Pools of processes, linear solvers, compilation and quasi-random points."""
