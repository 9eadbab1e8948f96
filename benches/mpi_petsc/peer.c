/* PETSc's side of the benchmark, as a library: it runs on the same ranks, in turns with ambivec. */
#include <petscksp.h>

static Vec ghosted, x, b;
static Mat a;
static KSP cg;

int peer_start(void) {
    PetscCall(PetscInitializeNoArguments());
    return 0;
}

int peer_end(void) {
    PetscCall(VecDestroy(&ghosted));
    return PetscFinalize();
}

int peer_make_halo(int owned, int count, const int *ghosts) {
    PetscCall(VecDestroy(&ghosted));
    PetscCall(VecCreateGhost(PETSC_COMM_WORLD, owned, PETSC_DECIDE, count, ghosts, &ghosted));
    return VecSet(ghosted, 1.0);
}

int peer_exchange(int rounds, int reverse) {
    for (int round = 0; round < rounds; round++) {
        InsertMode how = reverse ? ADD_VALUES : INSERT_VALUES;
        ScatterMode way = reverse ? SCATTER_REVERSE : SCATTER_FORWARD;
        PetscCall(VecGhostUpdateBegin(ghosted, how, way));
        PetscCall(VecGhostUpdateEnd(ghosted, how, way));
    }
    return 0;
}

int peer_make_system(int rows, const int *starts, const int *columns, const double *values, const double *rhs,
                     int iterations, int symmetric) {
    PC jacobi;
    PetscScalar *entries;
    PetscCall(KSPDestroy(&cg));
    PetscCall(MatDestroy(&a));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&b));
    PetscCall(MatCreateMPIAIJWithArrays(PETSC_COMM_WORLD, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE, starts, columns,
                                        values, &a));
    PetscCall(MatSetOption(a, MAT_SYMMETRIC, PETSC_TRUE));
    if (symmetric) PetscCall(MatConvert(a, MATSBAIJ, MAT_INPLACE_MATRIX, &a));
    PetscCall(MatCreateVecs(a, &x, &b));
    PetscCall(VecGetArray(b, &entries));
    PetscCall(PetscArraycpy(entries, rhs, rows));
    PetscCall(VecRestoreArray(b, &entries));

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &cg));
    PetscCall(KSPSetOperators(cg, a, a));
    PetscCall(KSPSetType(cg, KSPCG));
    /* The cheapest convergence test that PETSc has: it needs no reduction of its own. */
    PetscCall(KSPSetNormType(cg, KSP_NORM_NATURAL));
    PetscCall(KSPSetTolerances(cg, 1e-300, 1e-300, PETSC_DEFAULT, iterations));
    PetscCall(KSPGetPC(cg, &jacobi));
    PetscCall(PCSetType(jacobi, PCJACOBI));
    return KSPSetUp(cg);
}

int peer_solve(double *solution_norm) {
    PetscCall(KSPSolve(cg, b, x));
    return VecNorm(x, NORM_2, solution_norm);
}
