# Each target makes the virtual environment that it needs. docs/development.md explains them.

# Not `?=`: container images export a PYTHON_VERSION of their own.
PYTHON_VERSION = 3.11
ifeq ($(filter 3.10 3.11,$(PYTHON_VERSION)),)
$(error Covey needs Python 3.10 or 3.11: pass PYTHON_VERSION=3.11 or 3.10, not $(PYTHON_VERSION))
endif

UV := .venv-uv/bin/uv
VENV := .venv-$(PYTHON_VERSION)
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadgroup
# uv leaves pip out, which the tests and the hints about extras call.
INSTALL := $(UV) pip install --quiet --compile-bytecode pip
# uv stops at the shim of a Python that pyenv has but has not selected, so that Python goes first.
PYENV_ROOT ?= $(HOME)/.pyenv
pyenv_path = $(addsuffix :,$(lastword $(wildcard $(PYENV_ROOT)/versions/$(1).*/bin)))
create = @PATH="$(call pyenv_path,$(2))$$PATH"; \
	if $(UV) python find --system --no-project $(2) >/dev/null 2>&1; \
	then echo "Making $(1) with Python $(2)."; \
	else echo "There is no Python $(2) here, so uv downloads one into $$($(UV) python dir)."; fi; \
	$(UV) venv --quiet --no-project --allow-existing --python $(2) $(1)
PACKAGING := pyproject.toml setup.py requirements.txt requirements-extras.txt
EXTRAS := dev,ray,onnx,wandb,mlflow,sisl,butterfly,magent2,lbforaging,rware,openspiel,mujoco
TESTED := --constraint requirements.txt --constraint requirements-extras.txt

# The Pythons that tests run environments under: each one's version, and then its packages.
env-oldest := 3.9 numpy==1.19.5 gym==0.26.2 gym-notices==0.0.8
env-newest := 3.13 numpy==2.6.0 pettingzoo==1.28.0 mpe2==1.2.0
env-rllib := 3.12 ray[rllib]==2.61.0
env-highway := 3.13 highway-env==1.12.2
env-pogema := 3.9 pogema==1.4.0
env-onnx := 3.12 onnxruntime==1.32.0
own-pythons = $(foreach name,$(1),.venv-env-$(name)/.installed)

# `covey train` refuses a directory that holds a run, so each demo gets a new one.
OUT := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: help demo demo-launchpad test conformance ranges peers lint format install install-dev
.PHONY: install-marl-eval FORCE

help:
	@echo "make demo            train MAD4PG, and score it on mpe2 beside random play"
	@echo "make demo-launchpad  the same as a Launchpad program, on Python 3.10"
	@echo "make test            run the tests"
	@echo "make conformance     run them with every agent, launcher and environment"
	@echo "make ranges          train with the newest and the oldest dependencies that are allowed"
	@echo "make peers           time Covey beside JAX, RLlib, BenchMARL and Mava"
	@echo "make lint            run ruff and mypy"
	@echo "make format          apply ruff's fixes and layout"
	@echo "make install         only set up $(VENV); install-dev adds the extras"
	@echo "Add PYTHON_VERSION=3.10 to use that Python."

demo: install
	$(BIN)/covey train mad4pg --env spread --steps 300000 --out "$(OUT)" $(TRAIN_ARGS)
	$(BIN)/covey evaluate "$(OUT)" --env pettingzoo:mpe2/simple_spread --episodes 300 --random

demo-launchpad:
	$(MAKE) demo PYTHON_VERSION=3.10 TRAIN_ARGS="--launcher launchpad --executors 2 $(TRAIN_ARGS)"

test: install-dev $(call own-pythons,oldest newest rllib onnx)
	$(PYTEST) $(PYTEST_ARGS)

# Without Python 3.10, the test in marl-eval is skipped.
conformance: install-dev $(call own-pythons,oldest newest rllib onnx highway pogema)
	-$(MAKE) install-marl-eval
	$(PYTEST) --full $(PYTEST_ARGS)

peers: install
	$(BIN)/python -m benchmarks.peers $(PEERS_ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: install-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

install: $(VENV)/.installed

install-dev: $(VENV)/.installed-dev

install-marl-eval: .venv-marl-eval/.installed

# Its pandas has no wheel for Python 3.11, and fails beside NumPy 2.
.venv-marl-eval/.installed: | $(UV)
	$(call create,.venv-marl-eval,3.10)
	$(INSTALL) --python .venv-marl-eval id-marl-eval==0.0.4 numpy==1.26.4 rliable==1.2.0 arch==7.2.0
	@touch $@

.venv-env-%/.installed: Makefile | $(UV)
	$(call create,$(@D),$(firstword $(env-$*)))
	$(UV) pip install --quiet --python $(@D) $(foreach x,$(wordlist 2,99,$(env-$*)),"$(x)")
	@touch $@

# The tools that `make peers` times. Mava needs Python 3.9.
.venv-peer-%/.installed: benchmarks/peers/requirements/%.txt | $(UV)
	$(call create,$(@D),$(if $(filter mava,$*),3.9,3.11))
	$(INSTALL) --python $(@D)
	$(@D)/bin/python -m pip install --quiet $(if $(filter mava,$*),--no-deps) --requirement $<
	@touch $@

# Covey as a wheel, with the newest or the oldest versions that its ranges allow.
.venv-highest/.installed .venv-lowest-direct/.installed: FORCE | $(UV)
	rm -rf $(@D)
	$(call create,$(@D),$(PYTHON_VERSION))
	$(UV) build --quiet --wheel --python $(@D) --out-dir $(@D)/dist
	$(UV) pip install --quiet --python $(@D) --resolution $(@D:.venv-%=%) \
		--requirements pyproject.toml $(@D)/dist/*.whl
	@touch $@

ranges: .venv-highest/.installed .venv-lowest-direct/.installed install-dev
	$(PYTEST) --full tests/test_ranges.py $(PYTEST_ARGS)

$(VENV)/.installed: $(PACKAGING) | $(VENV)/.created
	$(INSTALL) --python $(VENV) $(TESTED) --editable .
	@touch $@

$(VENV)/.installed-dev: $(PACKAGING) | $(VENV)/.created
	$(INSTALL) --python $(VENV) $(TESTED) --editable ".[$(EXTRAS)]"
	@touch $@ $(VENV)/.installed

$(VENV)/.created: | $(UV)
	$(call create,$(VENV),$(PYTHON_VERSION))
	@echo "The first install takes a few minutes."
	@touch $@

$(UV):
	@echo "Installing uv into .venv-uv. It finds or fetches the Python that Covey needs."
	python3 -m venv .venv-uv
	.venv-uv/bin/python -m pip install --quiet uv==0.13.15
