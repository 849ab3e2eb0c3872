"""Rules that integrate e^u against the base measure."""
