BIN := .venv/bin
STAMP := .venv/.up-to-date

# Tests and scripts must find this environment's mpiexec before any other.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: env demo test lint reproduce

env: $(STAMP)

$(STAMP): environment.yml pyproject.toml scripts/make_env.sh
	@scripts/make_env.sh
	@touch $@

demo: env
	$(BIN)/mpiexec -n 2 $(BIN)/mpimap fit tests/data/faithful.csv -o faithful.h5
	$(BIN)/mpimap info faithful.h5

test: env
	$(BIN)/python -m pytest -n 2

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy mpimap

reproduce: env
	$(BIN)/python scripts/reproduce.py
