"""The one-dimensional basis, index sets, the prior and tensor products."""
