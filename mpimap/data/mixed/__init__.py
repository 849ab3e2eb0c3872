"""Columns as they are recorded: whole numbers, categories, point masses and empty cells."""
