# `sam build` runs these targets. Its own Python builder would resolve the layer's and the bot's
# packages apart, and ship no bytecode.

# A later Python can fetch the packages, but only 3.14 can compile for Lambda's. PYENV_VERSION
# makes pyenv's python3.14 work even when another version is selected.
WHERE := -c 'import sys; print(sys.executable)' 2>/dev/null
BUILD_PYTHON ?= $(shell python3.14 $(WHERE) || PYENV_VERSION=3.14 python3.14 $(WHERE) || python3 $(WHERE))
RESOURCES := Layer WebhookFunction WorkerFunction ChatFunction

.SILENT:
.PHONY: python $(RESOURCES:%=build-%)

python:
	echo "$(BUILD_PYTHON)"

# SAM runs these in a scratch folder. Driplet is beside this file, as a wheel or as its source.
# With BUILD_NATIVE=1 the build is for BUILD_PYTHON on this machine, as `make invoke` needs.
$(RESOURCES:%=build-%): build-%:
	cd "$$(dirname "$(strip $(MAKEFILE_LIST))")/../.." && \
	PYTHONPATH="$$(ls layers/shared/driplet-*.whl 2>/dev/null || echo layers/shared)" \
		"$(BUILD_PYTHON)" -B -m driplet.local.bundle $* "$(ARTIFACTS_DIR)"
