# Every target sets up what it needs.
PYTHON ?= python3
TARGET ?= dpdk
CHAIN ?= examples/edge.yaml
JOBS ?= $(shell nproc)
DIST ?= dist
CARD ?= au250
GRAPH ?= fpga/p4chain_hls/chain.graph
DEBIAN13_ROOT ?= /var/cache/p4chain-debian13
BIN := .venv/bin

BUILD_PACKAGES := g++ cmake ninja-build pkgconf python3-dev python3-venv libdpdk-dev \
	libhyperscan-dev libpcre2-dev zlib1g-dev libssl-dev libprotobuf-dev protobuf-compiler \
	iproute2 netbase verilator libxdp-dev libbpf-dev libc-ares-dev clang libnftables1 ethtool
LAB_PACKAGES := mininet net-tools curl iputils-ping traceroute
TEST_PACKAGES := $(LAB_PACKAGES) libgtest-dev tcpdump tshark nginx-light iperf3 wrk openssl patch \
	chromium chromium-driver git systemd iptables ipset nftables tcl
VM_PACKAGES := qemu-system-x86 kmod e2fsprogs
FUZZ_PACKAGES := clang-19 libclang-rt-19-dev
BENCH_PACKAGES := dpdk-dev openvswitch-switch-dpdk iptables nftables haproxy nginx-light wrk iperf3

CXX_FILES := $(shell find bench fpga sw-targets tests -name '*.cpp' -o -name '*.hpp' -o -name '*.[ch]')
PROTO_FILES := $(shell find controller -name '*.proto')
AMD_HEADERS = $(shell $(BIN)/python -c 'from p4chain_hls import compiler; print(compiler.amd_headers())')
DPDK_HEADERS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags libdpdk))
PYTEST := $(BIN)/pytest --numprocesses $(JOBS) --dist loadgroup -q

.PHONY: all run lab ptf test test-long test-vm test-debian13 lint format bench compare plots wheel p4 clean packages \
	test-packages native-tests sanitized bitstream load fpga-report board hls-synth fuzz generated

all: build/release/build.ninja
	@ninja -C build/release

run: all
	$(BIN)/p4chain check examples/edge.yaml
	$(BIN)/p4chain replay examples/edge.yaml --in lan:wan=examples/edge.pcap --out out

lab: all
	@tools/system-packages $(LAB_PACKAGES)
	$(BIN)/p4chain lab $(CHAIN) --target $(TARGET)

# TARGET is dpdk, swx, bmv2, fpga, or a target file with INTERFACES="1@eth1 2@eth2 3@eth3 4@eth4".
# FABRIC=1 tests the fabric profile.
ptf: all .venv/dev
	$(BIN)/python ptf-tests/run.py $(TARGET) --log build/ptf.log $(INTERFACES:%=--interface %) \
		$(if $(FABRIC),--fabric) $(TESTS)

# The downloads, the builds and the linters each leave a core idle for a while.
test: packages
	$(MAKE) -j2 --output-sync test-packages .venv/dev
	$(MAKE) -j2 --output-sync lint native-tests
	build/sanitize/native_tests --gtest_brief=1
	$(PYTEST)

test-long: all sanitized
	@tools/system-packages yosys etcd-server frr
	$(PYTEST) -m long
	$(MAKE) test-vm
	$(MAKE) fuzz

# One guest at a time, since each keeps two cores busy. TESTS takes pytest's options, such as -k.
test-vm: all .venv/dev test-packages
	@tools/system-packages $(VM_PACKAGES)
	test -d build/vm || tools/unpack-kernel build/vm
	$(BIN)/pytest -q tests/vm $(TESTS)

# Each of ONLY (tcp, prediction, endpoint, http, rules) runs FOR so many seconds.
fuzz: all .venv/dev
	@tools/system-packages $(FUZZ_PACKAGES)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[build,fuzz]'
	$(BIN)/python -m tests.fuzz $(FOR:%=--seconds %) $(ONLY:%=--only %)

test-debian13:
	tools/test-on-debian13 $(DEBIAN13_ROOT)

lint: all .venv/dev generated
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/check-includes
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES) $(PROTO_FILES)
	@! grep -n 'ranges::copy' $(CXX_FILES) || { echo 'gcc 12 does that byte by byte: use std::copy_n'; exit 1; }
	ls $(patsubst %,build/sanitize/CMakeFiles/%.dir/Unity/*.cxx,_* native_tests data_plane) | \
		xargs -P $(JOBS) -n 1 $(BIN)/clang-tidy -p build/sanitize --quiet
	ls fpga/p4chain_fpga/simulation/harness.cpp bench/*.cpp sw-targets/sdk/*.cpp tests/fuzz/*.cpp \
		tests/services/*.cpp tests/vm/*.cpp | \
		xargs -P $(JOBS) -I % $(BIN)/clang-tidy --quiet % -- -std=c++20 \
		-Isw-targets -Isw-targets/dataplane -Isw-targets/sdk -Ibuild/sanitize -isystem build/sanitize/messages \
		$(DPDK_HEADERS)
	$(BIN)/clang-tidy --quiet --checks=-modernize-* sw-targets/bpf/*.c -- -target bpf -mcpu=v3 -O2 \
		-DSEES_HIDDEN_TAGS -I/usr/include/$(shell $(CXX) -dumpmachine)
	$(BIN)/clang-tidy --quiet fpga/p4chain_hls/bambu/*.hpp -- -std=c++20 -Ifpga/p4chain_hls/simulation
	$(BIN)/clang-tidy --quiet tests/elements/all_elements.cpp -- -std=c++14 -isystem $(AMD_HEADERS) \
		-Ibuild/sanitize -Ifpga/p4chain_hls/include -Isw-targets/sdk/elements -Ifpga/p4chain_hls/simulation \
		-DP4CHAIN_SIMULATION -DP4CHAIN_BEAT_BYTES=32 -DP4CHAIN_USER_BITS=128

format: .venv/dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_FILES) $(PROTO_FILES)

# CLASSBENCH is a folder of rule sets to use instead of the generated ones.
bench: all
	@tools/system-packages $(BENCH_PACKAGES)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[build,bench]'
	$(BIN)/python -m bench $(ONLY:%=--only %) $(ROUNDS:%=--rounds %) $(CLASSBENCH:%=--classbench %)

# ONLY picks among bench/npf, and NPF takes NPF's own options, such as --cluster and --variables.
compare: all build/npf/bin/npf
	@tools/system-packages $(BENCH_PACKAGES)
	for name in $(or $(ONLY),sessions sizes testbed); do \
		MAKEOVERRIDES= PATH=$(abspath $(BIN)):$$PATH PYTHONPATH=$(CURDIR) build/npf/bin/npf \
			--test bench/npf/$$name.npf --env PATH PYTHONPATH --experiment-folder build/npf \
			--result-path build/npf/results --single-output build/plots/$$name.csv \
			--graph-filename build/plots/$$name.png --graph-size 6 4 --graph-dpi 80 $(NPF) || exit; \
	done

# Renews those of docs/performance.md.
plots: ONLY = sessions sizes
plots: compare
	build/npf/bin/python bench/npf/plot.py $(ONLY:%=build/plots/%.csv)
	$(MAKE) bench ONLY=elastic ROUNDS=1
	cp $(ONLY:%=build/plots/%-all.png) build/plots/elastic.png docs/plots/

fpga-report: .venv/base
	@tools/system-packages yosys
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[build,report]'
	$(BIN)/p4chain fpga report $(ONLY:%=--only %)

# BOARD_DESIGN is a checkout of the board's own design. CARD is OpenNIC's name for the Alveo.
# ELEMENTS=no leaves out the HLS elements.
bitstream: board .venv/base
	$(BIN)/p4chain fpga bitstream --board $(BOARD) --out build/$(BOARD) --shell "$(BOARD_DESIGN)" --card $(CARD) \
		$(if $(filter no,$(ELEMENTS)),--no-elements)

load: board .venv/base
	$(BIN)/p4chain fpga load build/$(BOARD)/p4chain.bit

# BOARD is sume or alveo.
hls-synth: .venv/base
	$(BIN)/p4chain hls synth $(GRAPH) --out build/hls/$(basename $(notdir $(GRAPH))) $(BOARD:%=--board %)

board:
	$(if $(filter sume opennic,$(BOARD)),,$(error give BOARD=sume or BOARD=opennic))

wheel: .venv/base
	$(BIN)/pip wheel --disable-pip-version-check --no-deps --wheel-dir $(DIST) .

# Renews p4src/compiled and tests/p4/compiled. Only this needs p4c.
p4: .venv/base
	$(BIN)/python -m p4chain.pipeline.compiled
	$(BIN)/python -m tests.compile_p4

clean:
	rm -rf build dist out sw-targets/p4chain_*/*.so sw-targets/p4chain_*/programs
	find controller \( -name '*_pb2.py*' -o -name '*.so' \) -delete

packages:
	@tools/system-packages $(BUILD_PACKAGES)

test-packages: packages
	@tools/system-packages $(TEST_PACKAGES)

generated: build/sanitize/build.ninja
	@ninja -C build/sanitize generated

native-tests: .venv/dev generated
	@ninja -C build/sanitize native_tests

sanitized: .venv/dev generated
	@ninja -C build/sanitize

.venv/base: pyproject.toml | packages
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[build]'
	@touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[build,dev]'
	@touch $@

# Apart from .venv, since NPF pins older versions of packages that we use.
build/npf/bin/npf:
	$(PYTHON) -m venv build/npf
	build/npf/bin/pip install --quiet --disable-pip-version-check 'npf~=2.1'

CMAKE = cmake -S sw-targets -B $(@D) -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(abspath $(BIN)/python)

build/release/build.ninja: .venv/base
	$(CMAKE)

build/sanitize/build.ninja: .venv/base | test-packages
	$(CMAKE) -DSANITIZE=ON
