# Plain PGXS.  It also builds out of tree: make -f /path/to/Makefile
TOP := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
PG_CONFIG ?= pg_config

EXTENSION = join_opt
MODULE_big = join_opt
DATA = sql/join_opt--0.1.0.sql
OBJS = $(patsubst $(TOP)/%.c,%.o,$(wildcard $(TOP)/src/*.c $(TOP)/src/*/*.c))

PG_CPPFLAGS = -I$(TOP)/src -I$(libpq_srcdir)
SHLIB_LINK = $(libpq) -llz4

# Nothing here is worth inlining into JIT code.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard $(TOP)/src/*.h $(TOP)/src/*/*.h) | $(sort $(dir $(OBJS)))

$(sort $(dir $(OBJS))):
	$(MKDIR_P) $@
