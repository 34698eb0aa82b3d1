# make          builds build/dnprof
# make deps     installs what the build needs (as root)
# make demo     sets up, and profiles a sample service (as root)
# make check    runs the check of the layers, and the tests that need no root
# make test     sets up, and runs the tests (as root); TESTS=FILE::NAME runs one
# make bench    compares dnprof with its peers, and runs its jobs and tests on each platform (as root; about three hours)
# make fuzz     runs each fuzzer for FUZZ_SECONDS (as root)
# make static   builds the portable program, build/static/dnprof; `make arm64`, build/arm64/dnprof (as root at first)
# make tarballs packs each of those two with the unit, the configuration and the manual
# make image    packs the first as a container image, build/dnprof-image.tar
# make install  installs the program, its unit, configuration and manual under PREFIX; `make deb` packages them
# make lint     checks formatting and runs the linters; `make format` fixes the formatting
# make layers   checks which folder uses which, as `make lint` and `make check` do
# V=1 shows the commands.

BUILD := build
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
PYTHON ?= /usr/bin/python3
BENCHES ?= matrix harm compare scale views daemon history events platforms awaits locks arm64 runtime_work inlining calls heaps judges
FUZZ_SECONDS ?= 300
# For each function. With clang's own default, 225000, the lint takes five times as long.
ANALYSER_STEPS ?= 10000
TOOLS_DIR := $(or $(DNPROF_TOOLS_DIR),/var/cache/dnprof-tools)
TRIPLET := $(shell $(CC) -dumpmachine)
ARCH := $(if $(filter aarch64%,$(TRIPLET)),arm64,x86_64)
JOBS := $(shell nproc)
MAKEFLAGS += --no-print-directory

# Q hides a command, and $(call show,WORD) prints a short line in its place.
ifneq ($(V),1)
Q := @
show = @printf '  %-5s %s\n' $(1) $@;
endif

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef
COMMON_FLAGS := -std=gnu11 -D_GNU_SOURCE -D__TARGET_ARCH_$(ARCH) -I. -isystem $(BUILD)/bpf -isystem $(BUILD)/proto $(WARNINGS) $(if $(WERROR),-Werror)
BPF_FLAGS := -target bpf -O2 -g -D__TARGET_ARCH_$(ARCH) -I. -idirafter /usr/include/$(shell uname -m)-linux-gnu -Wall -Wextra -Werror
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LDLIBS := -lbpf -ldw -lelf -lz -liberty -ljansson -lprotobuf-c -linih -lpcre2-8 -lm -pthread

PROTOS := $(patsubst userspace/formats/%.proto,$(BUILD)/proto/%.pb-c,$(wildcard userspace/formats/*.proto))
OTHER_ARCH := $(filter-out $(ARCH),arm64 x86_64)
SOURCES := $(shell find base ipc symbolizer userspace -name '*.c' ! -name '*_$(OTHER_ARCH).c') $(PROTOS:=.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/release/%.o)
LIBRARY_SOURCES := $(filter-out userspace/main.c,$(SOURCES))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/sanitized/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
TOOLS := $(patsubst %.c,$(BUILD)/sanitized/%,$(wildcard tests/tools/*.c))
BENCH_TOOLS := $(patsubst tests/bench/%.c,$(BUILD)/%,$(wildcard tests/bench/*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
KINDS := release sanitized fuzz
C_FILES := $(shell find base bpf ipc packaging symbolizer userspace vmlinux tests -name '*.[ch]')
SCRIPTS := .ci/run $(wildcard scripts/* tests/guest/* packaging/debian/p* packaging/*.bash)
SHIPPED := README.md LICENSE $(wildcard docs/* packaging/dnprof.*)
PAGE := $(wildcard userspace/formats/page/*)
NODE_TOOLS := $(TOOLS_DIR)/node/node_modules/.bin
SKELETON := $(BUILD)/bpf/sampler.skel.h

.PHONY: all static arm64 tarballs image fuzz fuzzers install deb deps demo bench lint layers tidy format clean
.PHONY: check check-programs test test-programs test-set-up test-packages test-runtimes test-guests
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/dnprof

$(BUILD)/bpf/sampler.bpf.o: bpf/sampler.bpf.c $(wildcard bpf/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(call show,BPF)$(CLANG) $(BPF_FLAGS) -c $< -o $@.full
	$(Q)$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/bpf/sampler.bpf.o
	$(call show,GEN)$(BPFTOOL) gen skeleton $< name sampler_bpf > $@

$(BUILD)/proto/%.pb-c.c $(BUILD)/proto/%.pb-c.h: userspace/formats/%.proto
	@mkdir -p $(@D)
	$(call show,GEN)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(foreach kind,$(KINDS),$(BUILD)/$(kind)/userspace/kernel/sampler.o): $(SKELETON)
PROTO_USERS := $(wildcard userspace/formats/pprof_*.c) $(shell grep -l 'pb-c\.h"' userspace/*/*.c)
$(sort $(foreach kind,$(KINDS),$(PROTO_USERS:%.c=$(BUILD)/$(kind)/%.o))): $(PROTOS:=.h)
$(foreach kind,$(KINDS),$(BUILD)/$(kind)/userspace/formats/page.o): $(PAGE)
$(foreach kind,$(KINDS),$(PROTOS:%=$(BUILD)/$(kind)/%.o)): COMMON_FLAGS += -w

$(BUILD)/release/%.o: %.c
	@mkdir -p $(@D)
	$(call show,CC)$(CC) $(COMMON_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/dnprof: $(OBJECTS)
	$(call show,LINK)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(BENCH_TOOLS): $(BUILD)/%: $(BUILD)/release/tests/bench/%.o $(LIBRARY_SOURCES:%.c=$(BUILD)/release/%.o)
	$(call show,LINK)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

# The portable program shares its objects with the normal one, but for those that would load a library.
PORTABLE := $(BUILD)/static/dnprof
PORTABLE_SOURCES := $(shell grep -l base/lazy_library.h $(filter-out $(PROTOS:=.c),$(SOURCES))) packaging/portable.c
PORTABLE_OBJECTS := $(PORTABLE_SOURCES:%.c=$(BUILD)/static/%.o) \
	$(filter-out $(PORTABLE_SOURCES:%.c=$(BUILD)/release/%.o),$(OBJECTS))
PORTABLE_LIBRARIES := -lcapstone -lcurl -lssl -lcrypto -lnghttp2 -lbrotlidec -lbrotlicommon $(LDLIBS) -llzma -lbz2 -lzstd
UNPACKED := $(TOOLS_DIR)/libraries-$(ARCH)
UNPACKED_HEADERS = -isystem $(UNPACKED)/usr/include -isystem $(UNPACKED)/usr/include/$(TRIPLET)

$(BUILD)/static/%.o: %.c
	@mkdir -p $(@D)
	$(call show,CC)$(CC) $(COMMON_FLAGS) -DDNPROF_STATIC $(UNPACKED_HEADERS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(PORTABLE): $(PORTABLE_OBJECTS) packaging/portable.ld $(UNPACKED)/list
	$(call show,LINK)$(CC) $(CFLAGS) $(LDFLAGS) -static -s -Wl,--wrap=dlopen -L$(UNPACKED)/usr/lib/$(TRIPLET) \
		$(filter %.o %.ld,$^) $(PORTABLE_LIBRARIES) -o $@

# It has no folders, whose modes tar would change, and nothing in /etc, where it would replace the user's settings.
$(BUILD)/dnprof-$(ARCH).tar.gz: $(PORTABLE) $(SHIPPED)
	$(Q)$(RM) -r $(BUILD)/tarball
	$(Q)$(MAKE) --silent install DESTDIR=$(BUILD)/tarball PREFIX=/usr/local PROGRAM=$<
	$(Q)install -m 644 packaging/dnprof.conf $(BUILD)/tarball/usr/local/share/doc/dnprof
	$(call show,TAR)cd $(BUILD)/tarball && find usr -type f | sort | tar -czf ../$(@F) --owner=0 --group=0 -T -

# A second make builds, once the compiler is installed. It waits for any goal that needs the same objects.
static: | $(filter all install deb %-programs,$(MAKECMDGOALS))
	$(Q)scripts/install-packages build
	$(Q)scripts/unpack-packages libraries-$(ARCH)
	$(Q)$(MAKE) $(PORTABLE)

FOR_ARM64 = BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc CPPFLAGS='$$(UNPACKED_HEADERS)' CFLAGS='$(CFLAGS) -g0'
arm64:
	$(Q)scripts/install-packages build cross
	$(Q)scripts/unpack-packages libraries-arm64
	$(Q)$(MAKE) $(FOR_ARM64) $(BUILD)/arm64/static/dnprof
	$(Q)cp -fu $(BUILD)/arm64/static/dnprof $(BUILD)/arm64/dnprof

tarballs: static arm64
	$(Q)$(MAKE) $(BUILD)/dnprof-$(ARCH).tar.gz
	$(Q)$(MAKE) $(FOR_ARM64) $(BUILD)/arm64/dnprof-arm64.tar.gz
	$(Q)cp $(BUILD)/arm64/dnprof-arm64.tar.gz $(BUILD)

$(BUILD)/dnprof-image.tar: $(PORTABLE) scripts/build-image LICENSE
	$(call show,IMAGE)scripts/build-image $< $@

image: static
	$(Q)$(MAKE) $(BUILD)/dnprof-image.tar

$(BUILD)/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(call show,CC)$(CLANG) $(COMMON_FLAGS) $(SANITIZE) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(BUILD)/fuzz/libdnprof.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/fuzz/%.o)
	$(Q)$(RM) $@
	$(call show,AR)$(AR) rcs $@ $^

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/fuzz/tests/fuzz/%.o $(BUILD)/fuzz/libdnprof.a
	$(call show,LINK)$(CLANG) $(SANITIZE) -fsanitize=fuzzer $^ $(LDLIBS) -o $@

fuzzers: $(FUZZERS)

# cmocka passes every test a parameter that these do not use.
$(BUILD)/sanitized/tests/unit/%.o $(BUILD)/tidy/tests/unit/%.ok: COMMON_FLAGS += -Wno-unused-parameter

$(BUILD)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(call show,CC)$(CC) $(COMMON_FLAGS) $(SANITIZE) -MMD -MP -c $< -o $@

$(BUILD)/sanitized/libdnprof.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	$(Q)$(RM) $@
	$(call show,AR)$(AR) rcs $@ $^

$(BUILD)/sanitized/dnprof: $(BUILD)/sanitized/userspace/main.o $(BUILD)/sanitized/libdnprof.a
	$(call show,LINK)$(CC) $(SANITIZE) $^ $(LDLIBS) -o $@

$(TOOLS): %: %.o $(BUILD)/sanitized/libdnprof.a
	$(call show,LINK)$(CC) $(SANITIZE) $^ $(LDLIBS) -o $@

$(UNIT_TESTS): %: %.o $(UNIT_SUPPORT:%.c=$(BUILD)/sanitized/%.o) $(BUILD)/sanitized/libdnprof.a
	$(call show,LINK)$(CC) $(SANITIZE) $^ $(LDLIBS) -lcmocka -o $@

check-programs: all $(BUILD)/sanitized/dnprof $(UNIT_TESTS)
	@:

test-programs: check-programs deb $(BUILD)/dnprof-$(ARCH).tar.gz $(BUILD)/dnprof-image.tar $(TOOLS)
	@:

PROGRAM := $(BUILD)/dnprof
install: $(PROGRAM)
	install -D -m 755 $< $(DESTDIR)$(PREFIX)/bin/dnprof
	sed 's|/usr/bin/dnprof|$(PREFIX)/bin/dnprof|' packaging/dnprof.service | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/lib/systemd/system/dnprof.service
	install -D -m 644 packaging/dnprof.sysusers $(DESTDIR)$(PREFIX)/lib/sysusers.d/dnprof.conf
	install -D -m 644 packaging/dnprof.1 $(DESTDIR)$(PREFIX)/share/man/man1/dnprof.1
	install -D -m 644 packaging/dnprof.bash $(DESTDIR)$(PREFIX)/share/bash-completion/completions/dnprof
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/dnprof README.md LICENSE
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/dnprof/docs docs/*
	test -e $(DESTDIR)/etc/dnprof/dnprof.conf || install -D -m 644 packaging/dnprof.conf $(DESTDIR)/etc/dnprof/dnprof.conf

deb: $(BUILD)/deb/done

# The package's own name has the version in it, which only the program knows.
$(BUILD)/deb/done: $(BUILD)/dnprof scripts/build-deb $(SHIPPED) $(wildcard packaging/debian/*)
	+$(call show,DEB)scripts/build-deb $(BUILD)
	@touch $@

deps:
	$(Q)scripts/install-packages build

demo: deps
	$(Q)scripts/install-packages demo
	$(Q)scripts/install-dotnet demo
	$(Q)$(MAKE) -j$(JOBS) all
	scripts/demo

# The three downloads run side by side.
test-set-up:
	$(Q)$(MAKE) -j3 test-packages test-runtimes test-guests

test-packages:
	$(Q)scripts/install-packages build demo test cross $(MORE_PACKAGES)
	$(Q)scripts/install-node-tools

test-runtimes:
	$(Q)scripts/install-dotnet tests
	$(Q)scripts/install-otlp-decoder

test-guests:
	$(Q)scripts/unpack-packages kernel-6.1 kernel-6.12 arm64-kernel libraries-x86_64 libraries-arm64 prometheus

check:
	$(Q)$(MAKE) -j$(JOBS) check-programs layers
	$(Q)PYTHON=$(PYTHON) scripts/run-tests --lane no_root --numprocesses 2 $(TESTS)

test: test-set-up
	$(Q)$(MAKE) -j$(JOBS) test-programs
	$(Q)PYTHON=$(PYTHON) scripts/run-tests $(TESTS)

fuzz: test-set-up
	$(Q)$(MAKE) -j$(JOBS) all fuzzers
	DNPROF_FUZZ_SECONDS=$(FUZZ_SECONDS) $(PYTHON) -m pytest tests/fuzz $(TESTS)

bench: test-set-up
	$(Q)scripts/install-packages bench
	$(Q)scripts/install-dotnet bench
	$(Q)$(MAKE) -j$(JOBS) test-programs $(BENCH_TOOLS) arm64
	status=0; for name in $(BENCHES); do PYTHONPATH=tests $(PYTHON) tests/bench/$$name.py || status=1; done; exit $$status

lint:
	$(Q)scripts/install-packages build test lint
	$(Q)scripts/unpack-packages libraries-$(ARCH)
	$(Q)clang-format --dry-run --Werror $(C_FILES)
	$(Q)shellcheck $(SCRIPTS)
	$(Q)scripts/install-node-tools
	$(Q)$(NODE_TOOLS)/prettier --print-width 120 --log-level warn --check $(PAGE)
	$(Q)NODE_PATH=$(NODE_TOOLS)/.. $(NODE_TOOLS)/eslint --config tests/eslint.config.js $(filter %.js,$(PAGE))
	$(Q)$(PYTHON) -m flake8 tests
	$(Q)$(MAKE) -j$(JOBS) -Otarget --keep-going layers tidy

layers: $(OBJECTS)
	$(Q)scripts/check-layers $(BUILD)/release $(filter-out %.pb-c.o,$^)

tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

$(BUILD)/tidy/%_arm64.ok: COMMON_FLAGS += -D__TARGET_ARCH_arm64
$(BUILD)/tidy/packaging/%.ok: COMMON_FLAGS += $(UNPACKED_HEADERS)

$(BUILD)/tidy/%.ok: %.c $(filter %.h,$(C_FILES)) .clang-tidy $(SKELETON) $(PROTOS:=.h)
	$(call show,TIDY)clang-tidy --quiet $< -- $(if $(filter bpf/%,$<),$(BPF_FLAGS),$(COMMON_FLAGS)) \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYSER_STEPS)
	@mkdir -p $(@D) && touch $@

format:
	$(Q)clang-format -i $(C_FILES)
	$(NODE_TOOLS)/prettier --print-width 120 --log-level warn --write $(PAGE)

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(KINDS:%=$(BUILD)/%) $(BUILD)/static -type f -name '*.d' 2>/dev/null)
