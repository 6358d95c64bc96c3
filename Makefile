# BasicSR 1.4.2 builds on Python 3.11 and 3.12, not on 3.13.
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))' 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint install

run: install
	$(BIN)/basicsr train -opt options/meta_rdn.yml
	$(BIN)/basicsr test -opt options/test_meta_rdn.yml
	@echo
	@grep -h -o 'astronaut.png: PSNR[^;]*' results/test_meta_rdn/*.log
	@echo "Pictures:    results/test_meta_rdn/visualization/samples"
	@echo "Logs:        experiments/meta_rdn and results/test_meta_rdn"
	@echo "TensorBoard: $(BIN)/tensorboard --logdir tb_logger"

test: install
	$(BIN)/pytest -n auto --maxprocesses 4

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/installed

# Built in isolation, BasicSR would fetch a second torch.
$(VENV)/installed: pyproject.toml setup.py
	@test -n "$(PYTHON)" || { echo "metadn needs Python 3.11 or 3.12. Install one, or run: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip setuptools wheel
	$(BIN)/pip install --quiet torch torchvision numpy cython
	$(BIN)/pip install --quiet --no-build-isolation --use-pep517 --no-deps basicsr==1.4.2
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@
