# make          builds build/dnprof
# make deps     installs what the build needs (as root)
# make demo     sets up, and profiles a sample service (as root)
# make test     sets up, and runs all tests (as root)
# make bench    compares dnprof with perf, and measures the daemon (as root; half an hour)
# make install  installs the program, its unit, configuration and manual under PREFIX; `make deb` packages them
# make lint     checks formatting and runs the linters; `make format` fixes the formatting

BUILD := build
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
PYTHON ?= /usr/bin/python3
BENCHES ?= compare service
JOBS := $(shell nproc)

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef
COMMON_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -isystem $(BUILD)/bpf -isystem $(BUILD)/proto $(WARNINGS) $(if $(WERROR),-Werror)
BPF_FLAGS := -target bpf -O2 -g -I. -idirafter /usr/include/$(shell $(CC) -print-multiarch) -Wall -Wextra -Werror
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LDLIBS := -lbpf -ldw -lelf -lz -liberty -ljansson -lprotobuf-c -linih -lm -pthread

PROTO := $(BUILD)/proto/pprof.pb-c
SOURCES := $(shell find base ipc symbolizer userspace -name '*.c') $(PROTO).c
LIBRARY_SOURCES := $(filter-out userspace/main.c,$(SOURCES))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/sanitized/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
TOOLS := $(patsubst %.c,$(BUILD)/sanitized/%,$(wildcard tests/tools/*.c))
C_FILES := $(shell find base bpf ipc symbolizer userspace vmlinux tests -name '*.[ch]')
SCRIPTS := .ci/run $(wildcard scripts/* tests/guest/* packaging/debian/p* packaging/*.bash)
PAGE := $(wildcard userspace/profile/page/*)
NODE_TOOLS := $(or $(DNPROF_TOOLS_DIR),/var/cache/dnprof-tools)/node/node_modules/.bin
SKELETON := $(BUILD)/bpf/sampler.skel.h

.PHONY: all install deb deps demo test test-programs bench lint tidy format clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/dnprof

$(BUILD)/bpf/sampler.bpf.o: bpf/sampler.bpf.c $(wildcard bpf/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c $< -o $@.full
	$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/bpf/sampler.bpf.o
	$(BPFTOOL) gen skeleton $< name sampler_bpf > $@

$(BUILD)/proto/%.pb-c.c $(BUILD)/proto/%.pb-c.h: userspace/profile/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(foreach kind,release sanitized,$(BUILD)/$(kind)/userspace/capture/sampler.o): $(SKELETON)
$(foreach kind,release sanitized,$(addprefix $(BUILD)/$(kind)/userspace/profile/pprof_,encode.o decode.o)): $(PROTO).h
$(foreach kind,release sanitized,$(BUILD)/$(kind)/userspace/profile/page.o): $(PAGE)
$(foreach kind,release sanitized,$(BUILD)/$(kind)/$(PROTO).o): COMMON_FLAGS += -w

$(BUILD)/release/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMMON_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/dnprof: $(SOURCES:%.c=$(BUILD)/release/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

# cmocka passes every test a parameter that these do not use.
$(BUILD)/sanitized/tests/unit/%.o $(BUILD)/tidy/tests/unit/%.ok: COMMON_FLAGS += -Wno-unused-parameter

$(BUILD)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMMON_FLAGS) $(SANITIZE) -MMD -MP -c $< -o $@

$(BUILD)/sanitized/libdnprof.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/sanitized/dnprof: $(BUILD)/sanitized/userspace/main.o $(BUILD)/sanitized/libdnprof.a
	$(CC) $(SANITIZE) $^ $(LDLIBS) -o $@

$(TOOLS): %: %.o $(BUILD)/sanitized/libdnprof.a
	$(CC) $(SANITIZE) $^ $(LDLIBS) -o $@

$(UNIT_TESTS): %: %.o $(UNIT_SUPPORT:%.c=$(BUILD)/sanitized/%.o) $(BUILD)/sanitized/libdnprof.a
	$(CC) $(SANITIZE) $^ $(LDLIBS) -lcmocka -o $@

test-programs: all deb $(BUILD)/sanitized/dnprof $(UNIT_TESTS) $(TOOLS)

install: all
	install -D -m 755 $(BUILD)/dnprof $(DESTDIR)$(PREFIX)/bin/dnprof
	sed 's|/usr/bin/dnprof|$(PREFIX)/bin/dnprof|' packaging/dnprof.service | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/lib/systemd/system/dnprof.service
	install -D -m 644 packaging/dnprof.sysusers $(DESTDIR)$(PREFIX)/lib/sysusers.d/dnprof.conf
	install -D -m 644 packaging/dnprof.1 $(DESTDIR)$(PREFIX)/share/man/man1/dnprof.1
	install -D -m 644 packaging/dnprof.bash $(DESTDIR)$(PREFIX)/share/bash-completion/completions/dnprof
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/dnprof README.md LICENSE
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/dnprof/docs docs/*.md
	test -e $(DESTDIR)/etc/dnprof/dnprof.conf || install -D -m 644 packaging/dnprof.conf $(DESTDIR)/etc/dnprof/dnprof.conf

deb: all
	+scripts/build-deb $(BUILD)

deps:
	scripts/install-packages build
	scripts/install-dotnet any

demo: deps
	scripts/install-packages demo
	$(MAKE) -j$(JOBS) all
	scripts/demo

test:
	scripts/install-packages build demo test
	scripts/install-dotnet all
	scripts/unpack-test-tools
	scripts/install-node-tools
	$(MAKE) -j$(JOBS) test-programs
	$(PYTHON) -m pytest $(TESTS)

bench:
	scripts/install-packages build demo test bench
	scripts/install-dotnet all
	$(MAKE) -j$(JOBS) all
	status=0; for name in $(BENCHES); do PYTHONPATH=tests $(PYTHON) tests/bench/$$name.py || status=1; done; exit $$status

lint:
	scripts/install-packages build test lint
	@clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SCRIPTS)
	scripts/install-node-tools
	$(NODE_TOOLS)/prettier --print-width 120 --check $(PAGE)
	NODE_PATH=$(NODE_TOOLS)/.. $(NODE_TOOLS)/eslint --config tests/eslint.config.js $(filter %.js,$(PAGE))
	$(PYTHON) -m flake8 tests
	$(MAKE) -j$(JOBS) -Otarget tidy

tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

$(BUILD)/tidy/%.ok: %.c $(filter %.h,$(C_FILES)) .clang-tidy $(SKELETON) $(PROTO).h
	clang-tidy --quiet $< -- $(if $(filter bpf/%,$<),$(BPF_FLAGS),$(COMMON_FLAGS))
	@mkdir -p $(@D) && touch $@

format:
	clang-format -i $(C_FILES)
	$(NODE_TOOLS)/prettier --print-width 120 --log-level warn --write $(PAGE)

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
