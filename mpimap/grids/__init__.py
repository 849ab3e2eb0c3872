"""Hat functions, index sets, the prior and quadrature rules."""
