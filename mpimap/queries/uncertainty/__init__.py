"""How far a density may be from the truth."""
