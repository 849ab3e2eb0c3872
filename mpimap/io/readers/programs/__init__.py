"""What each program's files say about their columns, rows and weights."""
