"""The pipeline of a fit, its plan and budget, and its checkpoints."""
