"""Pictures. Matplotlib is optional, so only the commands that draw import this package."""

from importlib.util import find_spec

from mpimap.errors import InputError

if find_spec("matplotlib") is None:
    raise InputError("plots need Matplotlib, which is not installed: pip install matplotlib")
