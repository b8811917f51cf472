PYTHON ?= python3
BIN := .venv/bin
# mypy and import-linter follow folders, not setuptools' package-dir table, so they read the source through links.
LINKS := .venv/links
FOLDERS := bench cli config console formats jobs nodes numerics pipeline replay
FRESH_TESTS := tests/pipeline $(addprefix tests/cli/test_,analyze.py graph.py listen.py) tests/console/test_attach.py

.PHONY: demo test test-fresh lint docs compiled

demo: .venv/installed compiled
	$(BIN)/wakeline demo

# Twice as many workers as cores, since the tests of live feeds mostly wait. A file stays with one worker, which shares
# its fixtures.
test: .venv/installed-dev compiled
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder

# The runtime and the main commands once more, as they run on Windows: with fresh workers, and links over TCP.
test-fresh: .venv/installed-dev compiled
	WAKELINE_WORKERS=fresh WAKELINE_LINKS=tcp $(BIN)/pytest -q -n 3 --dist loadfile -k "not cluster" $(FRESH_TESTS)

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
