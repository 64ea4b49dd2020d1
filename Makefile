# Each target installs what it needs into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable
EXAMPLE := examples/fold-batchnorm

.PHONY: demo test test-models test-suites lint fuzz bench schemas docs operators clean

demo: $(VENV)/.installed
	cat examples/accumulate.torchscript
	$(BIN)/nn-opt examples/accumulate.torchscript -p fix-inplace -t torchscript --stats

# The tests already use every core, so threads would only get in each other's way.
test fuzz: export OMP_NUM_THREADS = 1

test: $(addprefix $(VENV)/.installed-,test torch iree example)
	$(BIN)/lit --succinct --verbose test $(EXAMPLE)/test
	$(BIN)/pytest --quiet --numprocesses=auto --dist=worksteal test $(EXAMPLE)/test

test-models: $(addprefix $(VENV)/.installed-,test torch iree)
	$(BIN)/pytest -m models

# PyTorch's operator database imports expecttest.
test-suites: $(addprefix $(VENV)/.installed-,test torch)
	$(BIN)/python -m pip install --quiet expecttest
	$(BIN)/python test/outside_suites.py

fuzz: $(addprefix $(VENV)/.installed-,test torch iree)
	PYTHONPATH=test $(BIN)/python -m generated.fuzz $(FUZZ)
	$(BIN)/pytest -m fuzz --numprocesses=auto -rfEP

lint: $(VENV)/.installed-lint $(VENV)/.installed-torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright --pythonpath $(BIN)/python

bench: $(addprefix $(VENV)/.installed-,test torch bench)
	$(BIN)/python benchmarks/run.py

schemas: $(VENV)/.installed-test $(VENV)/.installed-torch
	$(BIN)/python -m xdsl_nn.tools._generate_onnx_schemas dialects/schemas/onnx_schemas.txt
	$(BIN)/python -m xdsl_nn.tools._generate_schemas dialects/schemas/torch_schemas.txt

# The pictures need Graphviz.
docs: $(VENV)/.installed
	$(BIN)/python -m xdsl_nn.tools._generate_reference docs/dialect.md
	$(BIN)/nn-opt examples/accumulate.torchscript -o docs/images/before.svg
	$(BIN)/nn-opt examples/accumulate.torchscript -p fix-inplace -o docs/images/after.svg

operators: $(VENV)/.installed
	$(BIN)/python -m xdsl_nn.transforms.torch_to_onnx._generate_page docs/operators.md

clean:
	rm -rf .venv build dist *.egg-info .hypothesis .pytest_cache .ruff_cache

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

# The tests that need PyTorch run on Python 3.11, and skip themselves on other versions.
$(VENV)/.installed-torch: $(VENV)/.installed
	if $(BIN)/python -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))'; then \
		$(BIN)/python -m pip install --quiet torch==2.13.0; fi
	touch $@

$(VENV)/.installed-example: $(VENV)/.installed $(EXAMPLE)/pyproject.toml
	$(INSTALL) $(EXAMPLE)
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) '.[onnxruntime,$*]'
	touch $@
