# Installs the libraries, the header and the pkg-config file on Linux: make install PREFIX=/opt/rushlight

PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= ../../target

built := $(CARGO_TARGET_DIR)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
root := $(DESTDIR)$(PREFIX)
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)

.PHONY: build install

build:
	$(CARGO) build --locked --profile $(PROFILE) --package rushlight-capi

install: build
	install -D -m 644 -t "$(root)/include" include/rushlight.h
	install -D -m 644 -t "$(root)/lib" "$(built)/librushlight.so" "$(built)/librushlight.a"
	install -d "$(root)/lib/pkgconfig"
	sed 's/@VERSION@/$(version)/' rushlight.pc.in > "$(root)/lib/pkgconfig/rushlight.pc"
