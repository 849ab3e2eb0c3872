"""Linear solvers and pools of processes."""
