# The entry points for building and testing. CMake does the work, in $(BUILD). Each target first
# installs the missing Debian packages that it needs. A package that would start a service is only
# unpacked, in $(BUILD)/unpacked.
BUILD ?= build
PREFIX ?= /usr/local
MAKEFLAGS += --no-print-directory

.PHONY: all install deb dist demo bench bench-docs bench-matrix soak check-gate quick test test-all test-extended lint format clean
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

# An archive that runs where it is unpacked, on any distribution.
dist: all
	@scripts/make-dist $(BUILD)

demo: all
	@$(BUILD)/bin/fairverbs demo

# The speed targets, in about an hour. PARTS names some of the benchmarks, and AGAINST is the folder of
# another build to compare with. An interrupted run resumes.
bench: all
	@bench/run $(BUILD) $(PARTS) $(if $(AGAINST),--against $(AGAINST))

# Rewrites the manual's tables from the reports of `make bench`.
bench-docs:
	@bench/run $(BUILD) --write docs/benchmarks/performance.md

# Every victim beside every attacker, with the control. An interrupted run resumes.
bench-matrix: all
	@$(BUILD)/bin/fairverbs bench isolation --isolation engine --attacker all \
		--html $(BUILD)/isolation-all.html

# Twenty minutes of checked traffic under injected failures. SEED decides their order.
soak:
	@scripts/install-packages --unpack-in $(BUILD)/unpacked build test
	@scripts/configure $(BUILD) -DBUILD_TESTING=ON && cmake --build $(BUILD)
	@tests/soak $(BUILD) 1200 $(SEED)

# Tests the gate on a real NIC, and writes a report. See docs/reference/gate.md.
check-gate:
	@scripts/install-packages build test
	@scripts/configure $(BUILD) -DBUILD_TESTING=ON && cmake --build $(BUILD)
	@tests/check-gate $(BUILD) gate-report.txt "$(DEVICE)" $(GID)

# quick:          the shortest tests, on a build without LTO in $(BUILD)-quick. Under two minutes.
# test:           the product's build, and the tests that need no guest or server. Under ten minutes.
# test-all:       `test`, and the linters, long tests, real programs, guests, sanitizers and fuzzers.
# test-extended:  the tests that are too long for CI.
quick test test-all test-extended lint:
	@scripts/check $@ $(BUILD)

format:
	@scripts/install-packages format
	@scripts/lint reformat

clean:
	rm -rf $(BUILD) $(BUILD)-quick $(BUILD)-sanitize
