# Every target sets up what it needs, in .venv.
# TenSEAL and ONNX Runtime have no builds yet for a later Python than .python-version names.
PYTHON ?= python$(shell cat .python-version)
# The newest that MLServer runs on, and NVFlare with the TenSEAL that is its quickest.
PEER_PYTHON ?= python3.12
BIN := .venv/bin
READY := .venv/.ready

# make demo DATA=path [JOB=examples/ham10000.yaml ARGS="--silo-by dataset"]
DATA ?=
JOB ?= $(if $(wildcard $(DATA)/[Hh][Aa][Mm]10000_metadata*),examples/ham10000.yaml,examples/demo.yaml)
ARGS ?= --silos 4
OUT ?= runs/$(if $(DATA),$(basename $(notdir $(abspath $(DATA)))),demo)

IMAGE ?= fedsilo:$(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

.PHONY: install demo test test-install test-peers test-cluster image e2e generate lint format proto pins bench bench-operator bench-chaos bench-recipe bench-serving

install: $(READY)

$(READY): .python-version pyproject.toml constraints.txt
	$(PYTHON) -m venv $(if $(filter .python-version,$?),--clear) .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY) $(if $(DATA),,runs/synthetic/manifest.csv)
	$(BIN)/fedctl simulate $(JOB) --data "$(or $(DATA),runs/synthetic)" $(ARGS) --compare --out "$(OUT)"

runs/synthetic/manifest.csv: | $(READY)
	$(BIN)/fedctl data generate runs/synthetic

test: $(READY)
	$(BIN)/pytest

# Outside the checkout, from a wheel and from the last commit. It borrows .venv's libraries.
test-install: $(READY)
	$(BIN)/pytest tests/install

# With programs that users bring: MLServer, and Spark, which needs Java 17 or newer.
test-peers: $(READY) .peers/mlserver/.ready
	FEDSILO_TEST_MLSERVER=$(abspath .peers/mlserver/bin/mlserver) $(BIN)/pytest tests/serving/peers

# Against the current kubeconfig, in namespaces of its own. Needs helm, kubectl and minio.
test-cluster: $(READY)
	$(BIN)/pytest tests/cluster

image:
	docker build --build-arg TORCH_INDEX_URL --tag $(IMAGE) .

# Against the current kubeconfig: a disposable cluster that has IMAGE and no GPU.
# Needs helm, kubectl and prometheus.
e2e: $(READY)
	FEDSILO_E2E_IMAGE=$(IMAGE) $(BIN)/pytest tests/e2e --exitfirst --verbose --durations=0

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

proto: $(READY)
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=core --pyi_out=core proto/fedsilo/v1/*.proto

# The chart's CRDs and docs/reference.md, from the models in core/fedsilo/spec.
generate: $(READY)
	$(BIN)/python -m fedsilo_operator.generate

# Pins what .venv holds now. torch's own requirements pin its CUDA libraries.
pins:
	{ echo "# Versions for development and for the image. Written by \`make pins\`."; \
	  $(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton)'; } > constraints.txt

.peers/nvflare/.ready: benchmarks/side_by_side/with_nvflare/requirements.txt
.peers/flower/.ready: benchmarks/side_by_side/with_flower/requirements.txt
.peers/mlserver/.ready: tests/serving/peers/requirements.txt
.peers/nvflare/.ready .peers/flower/.ready .peers/mlserver/.ready:
	$(PEER_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# make bench BREAKHIS=path HAM10000=path [BENCH="--tables rounds --models densenet121"]
# Needs ss, of iproute2, and an idle machine.
bench: $(READY) .peers/nvflare/.ready .peers/flower/.ready
	PYTHONPATH=benchmarks $(BIN)/python -m side_by_side $(BENCH) \
	  $(if $(BREAKHIS),--breakhis "$(BREAKHIS)") $(if $(HAM10000),--ham10000 "$(HAM10000)")

bench-chaos: $(READY)
	$(BIN)/python benchmarks/chaos.py

bench-recipe: $(READY)
	$(BIN)/python benchmarks/recipe.py "$(DATA)"

bench-serving: $(READY)
	$(BIN)/python benchmarks/serving.py "$(DATA)"

# Against the current kubeconfig.
bench-operator: $(READY)
	$(BIN)/python benchmarks/operator_scale.py
