"""Distribution functions of one column given others, and the queries that rest on them."""
