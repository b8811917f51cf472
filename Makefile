PYTHON ?= python3
BIN := .venv/bin
# mypy and import-linter follow folders, not setuptools' package-dir table, so they read the source through links.
LINKS := .venv/links
FOLDERS := bench cli config console formats jobs nodes numerics pipeline replay

.PHONY: demo test lint docs compiled

demo: .venv/installed compiled
	$(BIN)/wakeline demo

# Twice as many workers as cores, since the tests of live feeds mostly wait. A file stays with one worker, which shares
# its fixtures.
test: .venv/installed-dev compiled
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(LINKS) && ../bin/mypy --config-file ../../pyproject.toml -p wakeline
	cd $(LINKS) && ../bin/lint-imports ../../pyproject.toml

docs: .venv/installed-dev
	$(BIN)/sphinx-build -q -W -E docs build/manual

# pip compiles an ordinary install to byte code, and not an editable one.
compiled: | $(BIN)/pip
	$(BIN)/python -m compileall -q api $(FOLDERS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q torch==2.13.0 -e ".[radar,imagery,soundcard,alerts,tables,netcdf,cluster,docs,dev]"
	touch $@ .venv/installed

$(LINKS): Makefile api | $(BIN)/pip
	rm -rf $@/wakeline
	mkdir -p $@/wakeline
	cd $@/wakeline && ln -s $(addprefix ../../../,$(wildcard api/*.py) api/py.typed $(FOLDERS)) .
	touch $@
