PYTHON ?= python3
BIN := .venv/bin
# mypy and import-linter follow folders, not setuptools' package-dir table, so they read the source through links.
LINKS := .venv/links
FOLDERS := bench cli config console formats jobs nodes numerics pipeline replay

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/wakeline demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2

lint: .venv/installed-dev $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(LINKS) && ../bin/mypy --config-file ../../pyproject.toml -p wakeline
	cd $(LINKS) && ../bin/lint-imports ../../pyproject.toml

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q torch==2.13.0 -e ".[radar,imagery,soundcard,alerts,tables,netcdf,cluster,dev]"
	touch $@ .venv/installed

$(LINKS): Makefile api | $(BIN)/pip
	rm -rf $@/wakeline
	mkdir -p $@/wakeline
	cd $@/wakeline && ln -s $(addprefix ../../../,$(wildcard api/*.py) api/py.typed $(FOLDERS)) .
	touch $@
