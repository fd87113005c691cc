# Plain PGXS.  It also builds out of tree: make -f /path/to/Makefile
TOP := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
PG_CONFIG ?= pg_config

# These build and run in a temporary directory: see docs/testing.md.
COMMANDS = bench chart cluster coverage demo demo-psql differential fuzz lint sqlsmith stress test transfers valgrind

EXTENSION = join_opt
RELEASE = 0.2.0
MODULE_big = join_opt
FRESH_SQL = join_opt--$(RELEASE).sql
UPDATE_SQL = join_opt--0.1.0--$(RELEASE).sql
DATA_built = $(FRESH_SQL) $(UPDATE_SQL)
OBJS = $(patsubst $(TOP)/%.c,%.o,$(wildcard $(addprefix $(TOP)/src/,*.c */*.c */*/*.c)))

PG_CPPFLAGS = -I$(TOP)/src -I$(libpq_srcdir)
SHLIB_LINK = $(libpq) -llz4

# Nothing here is worth inlining into JIT code.
override with_llvm = no

# Each test needs what setup and connect leave behind, and no other test.
TESTS = $(sort $(basename $(notdir $(wildcard $(TOP)/sql/*.sql))))
REGRESS = setup connect $(filter-out setup connect teardown,$(TESTS)) teardown
REGRESS_OPTS = --encoding=UTF8 --no-locale

# The commands install PGXS where it is missing, so they must work without it.
ifneq ($(filter-out $(COMMANDS) deb dist,$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
endif

# Both scripts are made of the same definitions, so that they cannot drift apart.
scripts = $(sort $(wildcard $(TOP)/sql/$(1)*.sql))

$(FRESH_SQL): $(call scripts,fresh/before) $(call scripts,install/) $(call scripts,fresh/after)
	cat $^ >$@

$(UPDATE_SQL): $(call scripts,update/before) $(call scripts,install/) $(call scripts,update/after)
	cat $^ >$@

src/batch/cache/image.o src/batch/vector.o src/batch/function/numerics.o: override CFLAGS += $(CFLAGS_VECTORIZE)

# Absolute, or VPATH would find the source directories and create none.
OBJ_DIRS = $(sort $(abspath $(dir $(OBJS))))

$(OBJS): $(wildcard $(TOP)/src/*/*.h $(TOP)/src/*/*/*.h) | $(OBJ_DIRS)

$(OBJ_DIRS):
	$(MKDIR_P) $@

# Both package the last commit, and leave the result in the current directory.
.PHONY: deb dist
deb:
	@$(TOP)/debian/build

dist:
	git -C $(TOP) archive --prefix=join_opt-$(RELEASE)/ --output=$(CURDIR)/join_opt-$(RELEASE).zip HEAD

.PHONY: $(COMMANDS)
$(COMMANDS):
	@PG_CONFIG='$(PG_CONFIG)' $(TOP)/test/run $@ $(ARGS)
