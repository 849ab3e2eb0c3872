"""The base that is a blend of Student mixtures, and how it is fitted."""
