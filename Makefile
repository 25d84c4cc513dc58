# `make demo` and `make test` need only Python 3.10+, make and g++.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# NVIDIA's wheels supply nvcc where there is none, and CuPy's wheel has to fit the driver.
comma := ,
TOOLKIT := $(shell command -v nvcc >/dev/null || test -x /usr/local/cuda/bin/nvcc || echo toolkit)
CUPY := $(shell nvidia-smi 2>/dev/null | sed -n -e 's/.*CUDA.* Version: *12\..*/cuda12/p' -e 's/.*CUDA.* Version: *1[3-9]\..*/cuda13/p')
extras = $(if $(strip $(1)),[$(subst $() ,$(comma),$(strip $(1)))])
SOURCES := pyproject.toml $(shell find doctor checks docs -type f -not -name '*.pyc')
INSTALL := $(BIN)/python -m pip install --quiet --config-settings editable_mode=strict --editable

.PHONY: demo test lint test-slow test-toolchains test-cluster test-image test-aarch64 check-packages docs

demo: $(VENV)/installed
	$(BIN)/gpudoctor test --build-type auto

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p gpudoctor
	$(BIN)/lint-imports --no-cache

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 8 -m slow

test-toolchains: $(VENV)/installed-dev
	$(BIN)/pytest -n auto -m toolchains

test-cluster: $(VENV)/installed-dev
	$(BIN)/pytest -m cluster

test-image: $(VENV)/installed-dev
	$(BIN)/pytest -m image

test-aarch64: $(VENV)/installed-dev
	$(BIN)/pytest -m aarch64

check-packages: $(VENV)/installed
	$(BIN)/python scripts/check_packages.py $(ONLY)

docs: $(VENV)/installed
	{ printf '# Rules\n\nMade from `checks/rules` by `make docs`. `gpudoctor rules ID` prints one.\n\n'; \
	  $(BIN)/gpudoctor rules -v --format markdown; } > docs/rules.md

# An editable install leaves out the CMake package.
$(VENV)/share/cmake/gpudoctor: | $(BIN)/python
	mkdir -p $(@D)
	ln -sfn "$(CURDIR)/doctor/cmake" $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=23'

# A strict editable install links each file, so a new file needs a new install.
$(VENV)/installed: $(SOURCES) | $(VENV)/share/cmake/gpudoctor
	$(INSTALL) '.$(call extras,repair $(TOOLKIT) $(CUPY))'
	touch $@

$(VENV)/installed-dev: $(SOURCES) | $(VENV)/share/cmake/gpudoctor
	$(INSTALL) '.$(call extras,dev $(TOOLKIT) $(CUPY))'
# The tests start gpudoctor a thousand times, and some machines set PYTHONDONTWRITEBYTECODE.
	$(BIN)/python -m compileall -q build/__editable__*
	touch $@ $(VENV)/installed
