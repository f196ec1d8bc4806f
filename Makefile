# Each target installs the tools that it needs, so all need only python3 (3.11 or later) and make.
PYTHON ?= python3
BIN := .venv/bin
MANIFESTS := pyproject.toml layers/shared/requirements.txt functions/requirements.txt
# SAM pins its own boto3, so it has an environment of its own.
SAM := .venv-sam/bin/sam
EVENT ?= events/*.json
# Which stack in samconfig.toml.
CONFIG_ENV ?= default
export SAM_CLI_TELEMETRY ?= 0

.PHONY: dev install validate build deploy invoke build-native test test-slow test-frameworks lint chaos bench

dev: install
	$(BIN)/driplet dev $(ARGS)

# Gives the command .venv/bin/driplet.
install: .venv/local.stamp

validate: $(SAM)
	$(SAM) validate --lint --region us-east-1

build: $(SAM)
	$(SAM) build

# The first time, use ARGS=--guided.
deploy: build install
	$(SAM) deploy --config-env $(CONFIG_ENV) $(ARGS)

# Runs the built functions under Lambda's runtime emulator, with no Docker.
invoke: build-native install
	$(BIN)/python -m driplet.local.emulator $(EVENT)

build-native: $(SAM) .venv-lambda/stamp
	BUILD_NATIVE=1 BUILD_PYTHON="$(CURDIR)/.venv-lambda/bin/python" \
		$(SAM) build --build-dir .aws-sam/native

test: .venv/test.stamp
	$(BIN)/pytest -q -n auto $(ARGS)

test-slow: .venv/test.stamp build build-native test-frameworks
	$(BIN)/pytest -q -n auto -m slow --ignore tests/sources $(ARGS)

test-frameworks: .venv-frameworks/stamp
	.venv-frameworks/bin/pytest -q -m slow tests/sources

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/test.stamp
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: .venv/test.stamp
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv

.venv/%.stamp: $(MANIFESTS) | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python \
		-e '.[local,$*]' -r functions/requirements.txt
	touch $@

$(SAM): | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .venv-sam
	$(BIN)/uv pip install -q --python .venv-sam/bin/python 'aws-sam-cli>=1.170,<2'

# The agent frameworks are heavy and pin their own SDKs.
.venv-frameworks/stamp: $(MANIFESTS) | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .venv-frameworks
	$(BIN)/uv pip install -q --python .venv-frameworks/bin/python -e '.[local,frameworks]'
	touch $@

# Stands for Lambda's Python: it has the runtime's client, and none of the layer's packages.
.venv-lambda/stamp:
	"$$($(MAKE) --no-print-directory -C layers/shared python)" -m venv .venv-lambda
	.venv-lambda/bin/pip install -q 'awslambdaric>=4.2,<5'
	touch $@
