PYTHON ?= python3
OWN_PATH := $(PATH)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
INSTALLED := .venv/.installed
OLDEST := .venv-oldest
KIT := $(wildcard gpu-kit/*.whl)

.PHONY: demo known install docs manual lint gpu-kit test test-gpu test-long test-oldest test-slurm test-wheel bench

demo: $(INSTALLED)
	@.venv/bin/l2tlab run config/demo.yaml

known: $(INSTALLED)
	@.venv/bin/l2tlab known $(ONLY)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml envs/constraints.txt
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint envs/constraints.txt --editable '.[dev]'
	touch $@

docs: $(INSTALLED)
	.venv/bin/l2tlab schema --markdown > docs/reference/study-file.md
	.venv/bin/python scripts/commands_page.py > docs/reference/commands.md

manual: $(INSTALLED)
	.venv/bin/zensical build --clean --strict

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

# Compiled first, since the tests start many interpreters, which may not write bytecode themselves.
test: $(INSTALLED)
	.venv/bin/python -m compileall -q src
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-long: $(INSTALLED)
	.venv/bin/pytest -m long

gpu-kit: $(INSTALLED)
	.venv/bin/python scripts/gpu_kit.py $(if $(FOR_PYTHON),--python-version $(FOR_PYTHON))

# With a kit, this takes the machine's own Python, even if there is a .venv.
test-gpu: $(if $(KIT),,$(INSTALLED))
	@$(if $(KIT),PATH="$(OWN_PATH)" $(PYTHON),.venv/bin/python) scripts/gpu_checks.py $(ONLY) \
		$(if $(RESULTS),--results "$(RESULTS)") $(if $(SECONDS_EACH),--seconds-each $(SECONDS_EACH))

# The lower bounds of torch and transformers, with the hub client that suits them. All else is pinned.
$(OLDEST)/.installed: pyproject.toml envs/constraints.txt Makefile
	test -x $(OLDEST)/bin/pip || PATH="$(OWN_PATH)" $(PYTHON) -m venv $(OLDEST)
	grep -Ev '^(torch|transformers|huggingface_hub)==' envs/constraints.txt > $(OLDEST)/constraints.txt
	sed -En 's/^ *"(torch|transformers)>=([0-9.]+).*/\1==\2/p' pyproject.toml >> $(OLDEST)/constraints.txt
	$(OLDEST)/bin/pip install --quiet --constraint $(OLDEST)/constraints.txt \
		--editable '.[harness,cbow]' hypothesis pytest scikit-learn
	touch $@

test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest tests/models/test_generation.py tests/models/test_scoring.py \
		tests/compatibility/test_golden.py tests/training/test_training.py tests/training/test_resume.py \
		tests/evaluations/finetuning/test_golden.py tests/evaluations/finetuning/test_finetuning.py

test-wheel: $(INSTALLED)
	.venv/bin/pytest -m wheel

bench: $(INSTALLED)
	.venv/bin/python benchmarks/stages.py $(ONLY)

# Needs root and an installed Slurm. The daemons get a network with loopback alone, and end with it.
test-slurm: $(INSTALLED)
	unshare --net --uts --mount --pid --fork --mount-proc --kill-child .venv/bin/pytest -m slurm
