"""A fitted density and its report."""
