PYTHON ?= python3
PACKAGES = --no-deps --requirement requirements.lock --editable .

.PHONY: run test test-all test-browser test-chronos test-postgres lint types docs docs-output

run: .venv/installed
	.venv/bin/python -m harness.run all

test: .venv/installed
	.venv/bin/python -m pytest -q -n 2 --dist worksteal --quick

test-all: .venv/installed
	.venv/bin/python -m pytest -q -n 2 --dist worksteal

# Uses a Chromium or Chrome on the PATH. Without one, it installs Debian's or, failing that, Playwright's.
test-browser: .venv/installed
	.venv/bin/python -m pip install --quiet playwright pypdf
	command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| (apt-get update -qq && apt-get install -y -qq chromium fonts-noto-core) \
		|| .venv/bin/playwright install chromium
	.venv/bin/python -m pytest -q -n 2 tests/browser

# It has an environment of its own, since PyTorch would add the family to every other forecast.
test-chronos:
	$(PYTHON) -m venv .venv-chronos
	.venv-chronos/bin/python -m pip install --quiet --no-compile uv torch==2.13.0
	.venv-chronos/bin/uv pip install --quiet --python .venv-chronos --requirement requirements.lock --editable ".[chronos]"
	.venv-chronos/bin/python -m pytest -q tests/chronos

# Uses Debian's PostgreSQL, and installs it if there is none. To use another, set POSTGRES_BIN.
test-postgres: .venv/installed
	test -n "$$POSTGRES_BIN" || ls /usr/lib/postgresql/*/bin/initdb \
		|| (apt-get update -qq && apt-get install -y -qq postgresql)
	POSTGRES_BIN=$${POSTGRES_BIN:-$$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)} \
		.venv/bin/python -m pytest -q tests/postgres

lint: types docs
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-cache

types: .venv/installed
	.venv/bin/mypy

# Builds the manual in site/. A broken link or anchor is an error.
docs: .venv/installed
	.venv/bin/zensical build --clean --strict

docs-output: .venv/installed
	.venv/bin/python -m tests.manual
	.venv/bin/python -m tests.test_site

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet uv
# uv is many times quicker, but it does not read pip's settings, such as a private index.
	.venv/bin/uv pip install --quiet --python .venv $(PACKAGES) \
		|| .venv/bin/python -m pip install --quiet --no-compile $(PACKAGES)
# On all cores, and without the libraries' own tests, this is much quicker than pip's compiling.
	-.venv/bin/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib harness
	touch $@
