PYTHON ?= python3
RASA_PYTHON ?= 3.10
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode -c constraints.txt
SERVING := .venv/.serving
INSTALLED := .venv/.installed

.PHONY: demo kafka cluster test test-faults test-rasa test-otel bench gpu lint test-wheel constraints

demo: $(SERVING)
	$(BIN)/turnwatch demo

kafka: $(INSTALLED)
	$(BIN)/python -m tools.broker

cluster: $(INSTALLED)
	$(BIN)/python -m tools.cluster

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-faults: $(INSTALLED)
	$(BIN)/python -m tests.cluster.faults

test-rasa: $(INSTALLED)
	$(BIN)/uv venv --allow-existing --python $(RASA_PYTHON) .venv/rasa
	$(BIN)/uv pip install --python .venv/rasa rasa==3.6.21
	RASA_COMMAND=$(CURDIR)/.venv/rasa/bin/rasa $(BIN)/pytest tests/rasa/handoff.py

test-otel: $(INSTALLED)
	$(BIN)/uv venv --allow-existing --python $(BIN)/python .venv/otel
	$(BIN)/uv pip install --python .venv/otel -r tests/otlp/requirements.txt
	$(BIN)/python -m tests.otlp.frameworks .venv/otel/bin/python

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(DATA)

gpu: $(INSTALLED)
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no CUDA GPU")'
	$(BIN)/pytest --noconftest tests/inference/test_graphs.py
	$(BIN)/python -m benchmarks $(or $(DATA),app/turnwatch/demo/dialogs.jsonl) gpu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy tools
	$(BIN)/lint-imports

# The built wheel without its extras, in an empty environment outside the checkout.
test-wheel: $(INSTALLED)
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/uv build --quiet --wheel --out-dir "$$scratch"; \
	$(BIN)/uv venv --quiet --python $(BIN)/python "$$scratch/env"; \
	$(BIN)/uv pip install --quiet --compile-bytecode --python "$$scratch/env" -c constraints.txt "$$scratch"/*.whl pytest hypothesis; \
	"$$scratch/env/bin/pytest" tests/app/test_demo.py tests/app/wheel_checks.py

constraints: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate --no-header pyproject.toml -o constraints.txt

$(SERVING): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Turnwatch needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/uv || ($(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv)
	$(INSTALL) -e .
	touch $@

$(INSTALLED): $(SERVING)
	$(INSTALL) -e '.[dev,grafana,transformers]'
	touch $@
