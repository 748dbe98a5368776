PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo docs check test test-lowest lint drill speed gpu-check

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

# The manual as a site. A warning, such as one of a broken link, fails the build.
docs: $(READY)
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html

# For use while working: lint, types and the quick tests.
check: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quiet -m 'not slow'

# Many tests wait for processes, so three workers keep two cores busier than two do.
test: $(READY)
	$(BIN)/python -m tests.warm_up
	$(BIN)/pytest --numprocesses 3 --dist worksteal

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

gpu-check: $(READY)
	$(BIN)/python -m benchmarks.gpu_check

# Needs root: three Ray nodes in network namespaces, of which two fail. See docs/clusters.md.
drill: $(READY)
	$(BIN)/python deploy/drill/run.py

# RLlib and the JAX peer each need an older Gymnasium, and so an environment of their own.
.venv-rllib/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-rllib
	grep -v '^gymnasium' constraints.txt > .venv-rllib/constraints.txt
	.venv-rllib/bin/pip install --quiet --constraint .venv-rllib/constraints.txt \
		--editable '.[games,benchmark]'
	touch $@

.venv-jax/.ready: benchmarks/speed/jax-requirements.txt
	$(PYTHON) -m venv .venv-jax
	.venv-jax/bin/pip install --quiet --requirement $<
	touch $@

# Some races alone: make speed RACES='spread cartpole'
speed: $(READY) .venv-rllib/.ready .venv-jax/.ready
	$(BIN)/python -m benchmarks.speed $(RACES)
