# Builds the C and Fortran tests and examples against an installed library. .ci/capi runs them.
#
#   PREFIX   where ./install-c --mpi --libceed ... --sundials ... has installed
#   CEED     the libCEED that it was given
#   NVECTOR  the folder with SUNDIALS' test_nvector.c and test_mpinvector.c
#   OUT      where the programs go
ROOT := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../..)
VPATH := $(ROOT)/tests/capi $(ROOT)/examples/c $(ROOT)/examples/fortran
CFLAGS := -std=c11 -g -Wall -Wextra -Wpedantic -Werror
flags = $(shell PKG_CONFIG_PATH=$(PREFIX)/lib/pkgconfig pkg-config --cflags --libs $1) -Wl,-rpath,$(PREFIX)/lib -lm
PACKAGE := ambivec

all: $(addprefix $(OUT)/,interface solve halo poisson_mpi libceed cvode_heat nvector nvector_mpi petsc_vec solve_fortran)

$(OUT)/%: %.c $(PREFIX)/include/ambivec.h
	$(CC) $(CFLAGS) $< -o $@ $(MORE) $(call flags,$(PACKAGE))

$(addprefix $(OUT)/,halo poisson_mpi nvector_mpi petsc_vec): CC := mpicc
$(addprefix $(OUT)/,cvode_heat nvector nvector_mpi): PACKAGE := ambivec-sundials
$(OUT)/cvode_heat: MORE := -lsundials_cvode -lsundials_nvecserial
$(OUT)/petsc_vec: MORE = $(subst -I,-isystem ,$(shell pkg-config --cflags --libs PETSc))
$(OUT)/libceed: PACKAGE := ambivec-libceed
$(OUT)/libceed: MORE := -isystem $(CEED)/include -L$(CEED)/lib -Wl,-rpath,$(CEED)/lib -lceed

$(OUT)/nvector $(OUT)/nvector_mpi: $(OUT)/test_nvector.o
$(OUT)/nvector $(OUT)/nvector_mpi: MORE := -isystem $(NVECTOR) $(OUT)/test_nvector.o -lsundials_generic
$(OUT)/nvector_mpi: nvector.c $(PREFIX)/include/ambivec.h
	$(CC) $(CFLAGS) -DAMBIVEC_WITH_MPI $< $(NVECTOR)/test_mpinvector.c -w -o $@ $(MORE) $(call flags,$(PACKAGE))

$(OUT)/test_nvector.o: $(NVECTOR)/test_nvector.c
	$(CC) -w -g -c $< -o $@

$(OUT)/solve_fortran: solve.f90 $(PREFIX)/include/ambivec.h
	gfortran -std=f2008 -g -J$(OUT) $(PREFIX)/include/ambivec.f90 $< -o $@ $(call flags,$(PACKAGE))
