"""Tools for studying the method: comparison, projection, the dual and distances."""
