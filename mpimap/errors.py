"""The failures that a user can meet. Each message stands alone and names the cause."""


class InputError(ValueError):
    """Bad data, a bad option, or a request past a stated limit."""


class ConvergenceError(RuntimeError):
    """A solve or an integral did not reach its tolerance."""


class FitWarning(UserWarning):
    """A fit was made, but something about its rows casts doubt on it."""


class SteepnessError(ConvergenceError):
    """A density is too steep for the quadrature rule that it was fitted with."""


class Stopped(Exception):
    """A signal asked the program to end."""
