# Each target sets up what it needs in .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 600
FUZZ_TARGETS := payload text yaml upstream
# These make OpenBLAS pick an older, slower kernel.
FAIR := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

.PHONY: demo test lint properties fuzz bench bench-layers bench-loops bench-models bench-scaling bench-tuning bench-model-tuning

demo: .venv/has-demo
	$(FAIR) $(BIN)/python benchmarks/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest -n auto -q

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

properties: .venv/has-test
	PROPERTY_CASES=10000 $(BIN)/python -m pytest -n auto -q tests/properties tests/payload_ir/importers/test_pytorch_ops.py

fuzz: .venv/has-fuzz
	for target in $(FUZZ_TARGETS); do $(BIN)/python fuzz/run.py $$target --seconds $(FUZZ_SECONDS) || exit 1; done

bench: .venv/has-bench
	$(FAIR) $(BIN)/python benchmarks/speed.py --threads 1 2

bench-layers: .venv/has-bench
	$(FAIR) $(BIN)/python benchmarks/layers.py

bench-loops: .venv/has-demo
	$(BIN)/python benchmarks/nests.py workloads/loops

bench-models: .venv/has-bench
	$(FAIR) $(BIN)/python benchmarks/models.py --threads 1 2

bench-scaling: .venv/has-demo
	$(BIN)/python benchmarks/scaling.py

bench-tuning: .venv/has-demo
	$(BIN)/python benchmarks/tuning.py

bench-model-tuning: .venv/has-bench
	$(BIN)/python benchmarks/model_tuning.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra in pyproject.toml.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
