# Every target does its own set-up, from nothing but Python and make. See docs/how-to/development.md.

PYTHON ?= python3
JOBS ?= auto
UV_VERSION := 0.13.15
BIN := .venv/bin
OWN_UV := .tools/uv/bin/uv
FOUND_UV := $(shell command -v uv)
NEEDS_UV := $(if $(FOUND_UV),,$(OWN_UV))
UV := $(or $(FOUND_UV),$(CURDIR)/$(OWN_UV))
export UV
# Tests start hundreds of processes, which would each compile lostreply again.
unexport PYTHONDONTWRITEBYTECODE

INSTALL := "$(UV)" pip install --quiet --python .venv --compile-bytecode -c constraints.txt -e .
PYTEST := $(BIN)/pytest -n $(JOBS) --dist loadfile --durations 10 $(ARGS)

.PHONY: help demo test test-all test-real test-slow test-windows test-image lint format pins docs reference oauth-conformance bench guard-kills guard-cost guard-table bench-live constraints install setup components
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1	/p' Makefile | expand -t 14

demo: install ## watch scripted agents meet the faults
	@$(BIN)/lostreply demo $(ARGS)

test: setup ## the tests that need nothing but Python
	$(PYTEST)

test-all: test test-real ## those, then the tests against real servers, clients and checkers

test-real: components
	$(PYTEST) -m "real and not slow"

test-slow: components ## the tests that take too long for CI
	$(PYTEST) -m slow

test-windows: setup ## tests/systems on Windows' own Python, under Wine
	$(BIN)/python -m tests.systems.wine -m "not real" $(or $(ARGS),tests/systems)

test-image: setup ## build the Dockerfile with buildah, as root, and smoke-test the image
	$(BIN)/python -m tests.image.check

lint: setup ## ruff, strict mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.support.cycles

format: setup ## let ruff fix what it can
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

pins: setup ## store the records and verdicts that tests/pinned compares with
	WRITE_PINS=1 $(BIN)/pytest tests/pinned $(ARGS)

docs: setup ## build the manual as a site, in build/site
	$(BIN)/mkdocs build $(ARGS)

reference: setup ## write the generated parts of the manual again
	$(BIN)/python -m lostreply.cli.reference docs/reference/cli.md
	$(BIN)/python -m lostreply.faults.reference docs/reference/faults.md
	$(BIN)/python -m lostreply.scenario.reference docs/reference/scenarios.md

oauth-conformance: setup ## run the conformance suite's client authorisation scenarios
	$(BIN)/python -m tests.support.install conformance
	$(BIN)/python -m tests.conformance.authorisation $(ARGS)

bench: setup ## measure the relay beside other proxies, and probes and grading on a large state
	$(BIN)/python -m tests.support.install --peers
	$(BIN)/python -m bench $(ARGS)

bench-live: setup ## run a live model on backoffice; ARGS="MODEL URL MINUTES"
	$(BIN)/python -m bench.live $(ARGS)

guard-kills: setup ## kill the guard 200 times under retries, and count what the server ran
	$(BIN)/python -m bench.guard_kills $(ARGS)

guard-cost: setup ## what a read and a write cost through the guard; it needs strace
	$(BIN)/python -m bench.guard_cost $(ARGS)

guard-table: setup ## each fault on the bundled worlds, with and without the guard
	$(BIN)/python -m bench.guard_table $(ARGS)

constraints: $(NEEDS_UV) ## pin the dependencies again; ARGS=--upgrade moves them on
	"$(UV)" pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-annotate --custom-compile-command "make constraints" \
		--output-file constraints.txt $(ARGS)

install: $(NEEDS_UV) $(BIN)/python
	@$(INSTALL)

setup: $(NEEDS_UV) $(BIN)/python ## make .venv, with every extra and the development tools
	@$(INSTALL) -r pyproject.toml --all-extras --group dev

components: setup
	$(BIN)/python -m tests.support.install

$(BIN)/python: | $(NEEDS_UV)
	"$(UV)" venv --quiet --clear .venv

# Debian's Python may lack venv, and others may lack pip, so try one and then the other.
$(OWN_UV):
	{ $(PYTHON) -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv==$(UV_VERSION); } || \
		$(PYTHON) -m pip install --quiet --upgrade --target .tools/uv uv==$(UV_VERSION)
