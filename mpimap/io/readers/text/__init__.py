"""Text tables: their lines, their layout and their cells."""
