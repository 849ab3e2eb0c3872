"""The objective, Newton's method, spaces, column maps and base measures."""
