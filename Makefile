PYTHON ?= python3
BIN := .venv/bin
UV := .tools/uv/bin/uv
DRILLS ?= failures scaling aws slurm

.PHONY: install demo test test-slow test-oldest lint servers drill test-gpu benchmark wheel constraints

install: .venv/installed

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.1

.venv/installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/thinslice demo

test: install
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow" $(ARGS)

test-slow: install
	$(BIN)/pytest -n 2 --dist loadgroup -m slow $(ARGS)

# SeaweedFS and PostgreSQL, for the S3 tests and the drill. Needs micromamba.
servers: .tools/servers/bin/weed

.tools/servers/bin/weed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/servers --channel conda-forge seaweedfs postgresql

# Needs root, iproute2, slurm-wlm and munge. Its namespaces have no route out, and their processes end with them.
drill: install servers
	$(BIN)/thinslice fetch --set face_model=cascade --set modalities=audio --set audio.encoder=openai/whisper-tiny
	set -e; for drill in $(DRILLS); do \
	unshare --net --uts --pid --fork --kill-child --mount-proc $(BIN)/pytest tests/drill/$$drill.py $(ARGS); done

# All tests, with the lowest versions that pyproject.toml allows.
test-oldest: | $(UV)
	$(UV) venv --quiet --clear .tools/oldest
	$(UV) pip install --quiet --compile-bytecode --python .tools/oldest --resolution lowest-direct --editable '.[dev]'
	.tools/oldest/bin/pytest -n 2 --dist loadgroup $(ARGS)

# Pins what is missing from constraints.txt. With ARGS=--upgrade, it moves all to the newest that is allowed.
constraints: | $(UV)
	$(UV) pip compile --quiet --universal --extra dev --no-annotate --no-header -o constraints.txt pyproject.toml $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python benchmarks/run.py $(ARGS)

# For a GPU host. It needs torch, torchaudio, transformers, timm, pyarrow, pydantic and pytest, but not Ray or MLflow.
test-gpu:
	PYTHONPATH=platform $(PYTHON) -m pytest --noconftest tests/test_loop.py tests/test_gpu.py
	PYTHONPATH=platform $(PYTHON) benchmarks/run.py gram joint streamed

# Builds the wheel, installs it in a clean environment, and runs the demo with it outside the checkout.
wheel: | $(UV)
	$(UV) build --quiet --out-dir dist
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(UV) venv --quiet $$scratch/venv; \
	$(UV) pip install --quiet --compile-bytecode --python $$scratch/venv/bin/python --constraint constraints.txt dist/thinslice-*.whl; \
	cd $$scratch; export THINSLICE_HOME=$$scratch/home; \
	venv/bin/thinslice demo --set face_model=cascade; \
	venv/bin/thinslice predict home/demo-*/clips/generated-000-0.mp4 --model demo
