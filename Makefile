# The first Python of 3.11 or newer on the path. To choose: make demo PYTHON=python3.12
PYTHON ?= $(shell for p in python3 python3.11 python3.12 python3.13 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.13
TEST_TOOLS := ale-py hypothesis ipykernel jupytext minigrid nbclient opencv-python-headless playwright pytest sb3-contrib stable-baselines3
# On Python 3.13 the control extra leaves this out. The README says why.
DM_CONTROL := --no-deps dm_control
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test test-slow test-brax test-lowest test-newest test-versions test-kills test-release docs test-ray test-slurm bench gpu-check lint format

demo: .venv/core-installed
	$(BIN)/repscope demo

test: .venv/dev-installed
	$(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile

test-slow: .venv/dev-installed
	$(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=worksteal -m slow

# Brax needs MuJoCo 3, so it has an environment of its own, where MuJoCo 3 is tested too.
test-brax: .venv-brax/installed
	.venv-brax/bin/pytest -m "" tests/rendering tests/envs/test_contract.py tests/envs/suites/test_correlated.py \
		tests/envs/suites/distractors --ignore tests/envs/suites/distractors/video \
		-k "not test_contract or brax or (saved and (distractors or correlated))"

# The two ends of the ranges in pyproject.toml. Delete .venv-newest to take newer releases.
test-versions: test-lowest test-newest

test-lowest test-newest: test-%: .venv-%/installed
	.venv-$*/bin/pytest

# Each benchmark times repscope and its peer in one run. Leave the machine alone meanwhile.
bench: .venv/dev-installed
	for name in vectors on_policy off_policy dispatches extensions cliffs diagnostics_cost report_speed probe_speed estimator_speed measure_speed rendering environments memory; do \
		$(BIN)/python benchmarks/$$name.py || exit; done

# The GPU's tests, and each GPU timing beside its peer. Each part has a time limit and writes to
# gpu-check/ as it goes, so a failure hides no other. Without a .venv: make gpu-check GPU_PYTHON=python3
GPU_PYTHON ?= $(BIN)/python
gpu-check: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),.venv/dev-installed)
	@$(GPU_PYTHON) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "error: PyTorch sees no GPU.")'
	mkdir -p gpu-check
	bash -o pipefail -c 'export PYTHONUNBUFFERED=1; status=0; \
	timeout 240 $(GPU_PYTHON) -m pytest -p no:benchmark --numprocesses=4 -m cuda 2>&1 | tee gpu-check/tests.txt || status=1; \
	timeout 240 $(GPU_PYTHON) benchmarks/on_policy.py cuda 2>&1 | tee gpu-check/on_policy.md || status=1; \
	timeout 420 $(GPU_PYTHON) benchmarks/off_policy.py cuda 2>&1 | tee gpu-check/off_policy.md || status=1; \
	exit $$status'

test-kills: .venv/dev-installed
	$(BIN)/pytest -m kills tests/runs tests/store tests/studies

test-release: .venv/dev-installed
	$(BIN)/pytest -m release

docs: .venv/dev-installed
	$(BIN)/python docs/site/build.py
	@echo "To read it at http://127.0.0.1:8000, run: $(BIN)/python -m http.server --bind 127.0.0.1 --directory site"

test-ray: .venv/dev-installed
	tests/clusters/isolated $(BIN)/pytest -m ray tests/clusters

test-slurm: .venv/dev-installed
	tests/clusters/install-slurm
	tests/clusters/isolated $(BIN)/pytest -m slurm tests/clusters

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev-installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip .venv-brax/bin/pip:
	@test -n "$(PYTHON)" || { echo "error: repscope needs Python 3.11 or newer." >&2; exit 2; }
	$(PYTHON) -m venv $(@:/bin/pip=)

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[all,dev]"
	$(BIN)/python -m pip install --constraint constraints.txt $(DM_CONTROL)
	touch $@ .venv/core-installed

.venv-brax/installed: pyproject.toml constraints-brax.txt | .venv-brax/bin/pip
	.venv-brax/bin/python -m pip install --constraint constraints-brax.txt --editable ".[brax]" hypothesis pytest
	.venv-brax/bin/python -m pip install --constraint constraints-brax.txt $(DM_CONTROL)
	touch $@

.venv-lowest/installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv $(@D)
	sed -nE 's/.*"([A-Za-z0-9_-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' $< >$(@D)/lowest.txt
	$(@D)/bin/python -m pip install --constraint $(@D)/lowest.txt --editable ".[all]" $(TEST_TOOLS)
	touch $@

.venv-newest/installed: pyproject.toml
	$(NEWEST_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --editable ".[all]" $(TEST_TOOLS)
	$(@D)/bin/python -m pip install $(DM_CONTROL)
	touch $@
