"""The papers' method: the objective, Newton's method, the spaces, the combination and opticom."""
