"""The HDF5 back end of emcee."""

import h5py

from mpimap.io.readers.array_table import ArrayTable, Store


def recognises(group: h5py.Group) -> bool:
    return "iteration" in group.attrs and getattr(group.get("chain"), "ndim", None) == 3


def read(path: str, label: str, store: Store, group: h5py.Group) -> list[ArrayTable]:
    return [_Ensemble(path, label, store, group)]


class _Ensemble(ArrayTable):
    """All walkers of one step, then of the next. Steps past `iteration` are only reserved."""

    kind = "emcee"
    burn_in_unit = "steps"

    def __init__(self, path: str, label: str, store: Store, group: h5py.Group) -> None:
        chain = group["chain"]
        reserved, self.rows_per_step, _ = chain.shape
        steps = min(int(group.attrs["iteration"]), reserved)
        super().__init__(path, label, store, steps, named=False)
        self.rows = steps * self.rows_per_step
        self.notes.append(f"{steps} steps of {self.rows_per_step} walkers")
        self.add_positional(chain.name, chain)

    def locate(self, position: int) -> str:
        step, walker = divmod(position, self.rows_per_step)
        return f"step {step}, walker {walker} (counting from 0)"
