PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test test-lowest lint drill speed

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"Sparring needs Python 3.11 or newer: try make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[games,dev]'
	touch $@

demo: $(READY)
	run=runs/demo-$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/sparring train --game kuhn --out $$run && \
	$(BIN)/sparring test $$run --test-pass 1000

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Each lower bound in pyproject.toml becomes a pin. Use Python 3.11: later ones lack those wheels.
.venv-lowest/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	grep -oE '"[[:alnum:]_-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/pins.txt \
		--editable '.[games,roshambo,dev]'
	touch $@

test-lowest: .venv-lowest/.ready
	.venv-lowest/bin/pytest --numprocesses 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs root: three Ray nodes in network namespaces, of which two fail. See docs/clusters.md.
drill: $(READY)
	$(BIN)/python deploy/drill/run.py

# RLlib pins an older Gymnasium, so both trainers are measured in an environment of their own.
.venv-speed/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-speed
	grep -v '^gymnasium' constraints.txt > .venv-speed/constraints.txt
	.venv-speed/bin/pip install --quiet --constraint .venv-speed/constraints.txt \
		--editable '.[games,benchmark]'
	touch $@

speed: .venv-speed/.ready
	.venv-speed/bin/python -m benchmarks.speed
