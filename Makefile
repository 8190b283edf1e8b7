PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lowest benchmarks

demo: .venv/.base
	$(BIN)/leakgauge assess src/leakgauge/examples/counts.toml

test: .venv/.test
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each "name>=version" of pyproject.toml is installed as name==version.
lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet --no-compile --editable ".[test]" \
		$$(grep -o '"[A-Za-z][^" ]*>=[0-9.]*"' pyproject.toml | sed 's/>=/==/; s/"//g')
	.venv-lowest/bin/pytest -n 2

benchmarks: .venv/.benchmarks
	$(BIN)/pytest -n 2 -m long
	for name in exact sampling ordinary scale patterns continuous stages design report guessing epsilon intervals \
		continuous_intervals steering design_checks inspections decisions honesty estimates forecasts commands cluster; do \
		$(BIN)/python benchmarks/$$name.py || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.test .venv/.lint .venv/.benchmarks: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
