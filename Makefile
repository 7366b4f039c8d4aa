# Settings, given as in `make lab DIR=~/cuda`; docs/install.md describes them.
PYTHON =
CUDA =
DIR = my-course
LAB_OPTIONS =

RUN = .venv/bin/python -m
PYTEST = $(RUN) pytest -n 2 --dist loadscope

# Passed through the environment, so that the shell takes any path as plain text.
export SETUP_PYTHON = $(PYTHON)
export SETUP_CUDA = $(CUDA)
export COURSE_DIR = $(DIR)

ifneq ($(wildcard /etc/nv_tegra_release),)
export CUDA_HOME ?= /usr/local/cuda
endif

.PHONY: setup lab test lint

setup:
	@python=$$(sh scripts/find_python.sh "$$SETUP_PYTHON") && \
		"$$python" scripts/build_venv.py $${SETUP_CUDA:+--cuda "$$SETUP_CUDA"}

lab: setup
	@$(RUN) labkit lab $(LAB_OPTIONS) -- "$$COURSE_DIR"

test: setup
	$(PYTEST) tests
	$(PYTEST) --nbval --nbval-current-env --nbval-sanitize-with notebooks/nbval.cfg notebooks solutions

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check --config 'include = ["*.py"]' .
	$(RUN) mypy
