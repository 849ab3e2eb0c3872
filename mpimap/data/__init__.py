"""What the rows are: their domain, order and ties, a sample of them, and their loads."""
