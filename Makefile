# Each target installs the tools that it needs, so all need only Python 3.14 and make.
PYTHON ?= python3
BIN := .venv/bin
WHEEL := $(wildcard layers/shared/driplet-*.whl)
MANIFESTS := $(wildcard pyproject.toml */requirements.txt) layers/shared/requirements.txt $(WHEEL)
local_PACKAGES = './$(WHEEL)[local]' --reinstall-package driplet
test_PACKAGES = $(local_PACKAGES) -r tests/requirements.txt
# SAM pins its own boto3, so it has an environment of its own. It also pins a pydantic that has no
# build for Python 3.15, which is why .python-version says 3.14.
SAM := .venv-sam/bin/sam
EVENT ?= events/*.json
# Which stack in samconfig.toml.
CONFIG_ENV ?= default
export SAM_CLI_TELEMETRY ?= 0

.PHONY: dev install validate build deploy invoke build-native test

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
	$(BIN)/pytest -q $(TEST_OPTIONS) $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv

.venv/%.stamp: $(MANIFESTS) | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python $($*_PACKAGES) -r functions/requirements.txt
	touch $@

$(SAM): | $(BIN)/uv
	python3.14 -m venv --without-pip .venv-sam
	$(BIN)/uv pip install -q --python .venv-sam/bin/python 'aws-sam-cli>=1.170,<2'

# Stands for Lambda's Python: it has the runtime's client, and none of the layer's packages.
.venv-lambda/stamp:
	"$$($(MAKE) --no-print-directory -C layers/shared python)" -m venv .venv-lambda
	.venv-lambda/bin/pip install -q 'awslambdaric>=4.2,<5'
	touch $@

# For work on Driplet itself. `driplet init` leaves out the rest of this file.

local_PACKAGES = -e '.[local]'
test_PACKAGES = -e '.[local,test]'
TEST_OPTIONS = -n auto --dist worksteal
AXE := .venv/node_modules/axe-core
# Containers often set it, and each process that a test starts would then compile every SDK again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test-slow test-frameworks test-playground test-deploy lint chaos bench

test-slow: .venv/test.stamp $(AXE) build build-native test-frameworks test-playground
	$(BIN)/pytest -q -n auto -m slow --ignore tests/sources --ignore examples/slack_assistant \
		--ignore tests/local/playground $(ARGS)

# By themselves, because the simulator holds them to Discord's 3 s on a real clock.
test-playground: .venv/test.stamp $(AXE)
	$(BIN)/pytest -q -m slow tests/local/playground $(ARGS)

test-frameworks: .venv-frameworks/stamp
	.venv-frameworks/bin/pytest -q -m slow tests/sources tests/test_docs.py examples/slack_assistant

# Deploys to MiniStack, a stand-in for AWS on loopback.
test-deploy: .venv/test.stamp $(SAM) .venv-ministack/stamp
	$(BIN)/pytest -q -m deploy tests/deploy $(ARGS)

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/test.stamp
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: .venv/test.stamp
	$(BIN)/python -m benchmarks $(ARGS)

# The browser tests' accessibility check.
$(AXE): | $(BIN)/uv
	npm install --silent --no-save --ignore-scripts --prefix .venv axe-core@4.14.2

# The agent frameworks are heavy and pin their own SDKs.
.venv-frameworks/stamp: $(MANIFESTS) | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .venv-frameworks
	$(BIN)/uv pip install -q --python .venv-frameworks/bin/python -e '.[local,frameworks]'
	touch $@

# It runs functions with its own Python, which must be the one that they were built for.
.venv-ministack/stamp: .venv-lambda/stamp | $(BIN)/uv
	.venv-lambda/bin/python -m venv --without-pip .venv-ministack
	$(BIN)/uv pip install -q --python .venv-ministack/bin/python \
		ministack==1.6.4 'aws-sam-translator>=1.118,<2'
	touch $@
