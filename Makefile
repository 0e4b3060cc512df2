PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Most test time is spent waiting for servers, so more workers than cores still helps.
WORKERS ?= 4
# The tests start the command hundreds of times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test e2e lint dev bench lock

demo: $(VENV)/.runtime
	$(BIN)/kueue-exporter demo

test: lint
	$(BIN)/python scripts/fetch_tools.py
	$(BIN)/pytest -n $(WORKERS) --dist loadfile $(PYTEST_ARGS)

# Needs KUEUE, the path of Kueue's controller.
e2e: dev
	$(BIN)/python scripts/fetch_tools.py
	$(BIN)/pytest -v --timeout=900 e2e $(PYTEST_ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: $(VENV)/.dev

# With KUBE_STATE_METRICS, the path of its binary, that is measured too.
bench: dev
	$(BIN)/python -m benchmarks $(if $(KUBE_STATE_METRICS),--kube-state-metrics="$(KUBE_STATE_METRICS)") $(BENCH_ARGS)

# Needs uv.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --generate-hashes \
		pyproject.toml -o requirements.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		-c requirements.txt --group dev -o requirements-dev.txt

$(VENV)/.runtime: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@
