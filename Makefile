# The front door. CMake does the work, in $(BUILD). Each target first installs the Debian packages
# that it needs and that are missing. Packages with services are only unpacked, in $(BUILD)/unpacked.
BUILD ?= build
PREFIX ?= /usr/local
MAKEFLAGS += --no-print-directory

.PHONY: all install deb demo bench soak check-gate test quick lint format clean
.NOTPARALLEL:

# The product, in $(BUILD)/bin and $(BUILD)/lib.
all:
	@scripts/install-packages --unpack-in $(BUILD)/unpacked build $(filter deb demo bench,$(MAKECMDGOALS))
	@test -f $(BUILD)/build.ninja || scripts/configure $(BUILD) -DBUILD_TESTING=OFF
	@cmake --build $(BUILD)

install: all
	@DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"

deb: all
	@scripts/make-deb $(BUILD)

demo: all
	@$(BUILD)/bin/fairverbs demo

# A miss in one benchmark does not keep the others from running.
bench: export PATH := $(abspath $(BUILD))/unpacked/bin:$(PATH)
bench: all
	@$(BUILD)/bin/fairverbs bench device; status=$$?; \
	$(BUILD)/bin/fairverbs bench isolation --isolation engine --attacker all \
		--html $(BUILD)/isolation.html || status=1; \
	for suite in qp-scale rpc rma swap; do $(BUILD)/bin/fairverbs bench $$suite || status=1; done; \
	for script in policy applications hosts networks soft-roce; do \
		bench/scripts/$$script $(BUILD) || [ $$? = 77 ] || status=1; \
	done; \
	exit $$status

# Twenty minutes of checked traffic under injected failures. SEED picks them.
soak:
	@scripts/install-packages --unpack-in $(BUILD)/unpacked build quick test
	@scripts/configure $(BUILD) -DBUILD_TESTING=ON && cmake --build $(BUILD)
	@tests/soak $(BUILD) 1200 $(SEED)

# For someone with a real NIC. See docs/reference/gate.md.
check-gate:
	@scripts/install-packages build quick
	@scripts/configure $(BUILD) -DBUILD_TESTING=ON && cmake --build $(BUILD)
	@tests/check-gate $(BUILD) gate-report.txt "$(DEVICE)" $(GID)

# test: lint, every test, and the tests again under the sanitizers. quick: a minute or two of tests.
test quick lint:
	@scripts/check $@ $(BUILD)

format:
	@scripts/install-packages format
	@scripts/lint reformat

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize
