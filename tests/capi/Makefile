# Builds the C and Fortran tests and examples against an installed library. .ci/capi runs them.
#
#   PREFIX    where ./install-c --mpi --libceed ... --sundials ... has installed
#   CEED      the libCEED that it was given
#   SUNDIALS  the SUNDIALS that it was given
#   CORE      the name of that SUNDIALS' base library: generic in version 6, and core in 7
#   NVECTOR   the folder with SUNDIALS' test_nvector.c and test_mpinvector.c
#   OUT       where the programs go
ROOT := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../..)
VPATH := $(ROOT)/tests/capi $(ROOT)/examples/c $(ROOT)/examples/fortran
CFLAGS := -std=c11 -g -Wall -Wextra -Wpedantic -Werror
flags = $(shell PKG_CONFIG_PATH=$(PREFIX)/lib/pkgconfig pkg-config --cflags --libs $1) -Wl,-rpath,$(PREFIX)/lib
PACKAGE := ambivec
SUNDIALS := /usr
CORE := generic
SUNDIALS_FLAGS := -I$(SUNDIALS)/include -L$(SUNDIALS)/lib -Wl,-rpath,$(SUNDIALS)/lib
sundials = $(SUNDIALS_FLAGS) $(addprefix -lsundials_,$1 $(CORE))

all: $(addprefix $(OUT)/,interface solvers solve halo poisson_mpi libceed cvode_heat jacobians nvector nvector_mpi \
    petsc_vec solve_fortran complex complex_fortran)

$(OUT)/%: %.c $(PREFIX)/include/ambivec.h
	$(CC) $(CFLAGS) $(filter %.c %.o,$^) -o $@ $(call flags,$(PACKAGE)) $(MORE) -lm

$(addprefix $(OUT)/,halo poisson_mpi nvector_mpi petsc_vec): CC := mpicc
$(addprefix $(OUT)/,cvode_heat jacobians nvector nvector_mpi): PACKAGE := ambivec-sundials
$(OUT)/cvode_heat: MORE := $(call sundials,cvode nvecserial)
$(OUT)/jacobians: MORE := $(call sundials,cvode arkode ida kinsol nvecserial)
$(OUT)/petsc_vec: MORE = $(subst -I,-isystem ,$(shell pkg-config --cflags --libs PETSc))
$(OUT)/libceed: PACKAGE := ambivec-libceed
$(OUT)/libceed: MORE := -isystem $(CEED)/include -L$(CEED)/lib -Wl,-rpath,$(CEED)/lib -lceed

$(OUT)/nvector $(OUT)/nvector_mpi: $(OUT)/test_nvector.o
$(OUT)/nvector $(OUT)/nvector_mpi: MORE := -isystem $(NVECTOR) $(call sundials,)
$(OUT)/nvector_mpi: nvector.c $(PREFIX)/include/ambivec.h
	$(CC) $(CFLAGS) -DAMBIVEC_WITH_MPI $(filter %.c %.o,$^) $(NVECTOR)/test_mpinvector.c -w -o $@ \
	    $(call flags,$(PACKAGE)) $(MORE) -lm

$(OUT)/test_nvector.o: $(NVECTOR)/test_nvector.c
	$(CC) -w -g -I$(SUNDIALS)/include -c $< -o $@

$(OUT)/%_fortran: %.f90 $(PREFIX)/include/ambivec.h
	mkdir -p $@.modules
	gfortran -std=f2008 -g -J$@.modules $(PREFIX)/include/ambivec.f90 $< -o $@ $(call flags,$(PACKAGE))
