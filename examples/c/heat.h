/* The heat equation u' = laplacian(u) + 1 on the unit square, on n by n inner points, with zero on the boundary and
 * at the start. CVODE integrates it by BDF, with conjugate gradients and a diagonal preconditioner. Nothing here
 * knows which N_Vector it runs on. */
#ifndef HEAT_H
#define HEAT_H

#include <cvode/cvode.h>
#include <sunlinsol/sunlinsol_pcg.h>

#ifdef __CUDACC__
__host__ __device__
#endif
    static inline sunrealtype heat_rate(const sunrealtype *u, int n, int at) {
  int i = at % n, j = at / n;
  sunrealtype around =
      (i > 0 ? u[at - 1] : 0) + (i < n - 1 ? u[at + 1] : 0) + (j > 0 ? u[at - n] : 0) + (j < n - 1 ? u[at + n] : 0);
  return (around - 4 * u[at]) * (n + 1) * (n + 1) + 1;
}

typedef struct {
  /* First, so that a right-hand side finds it at its data. */
  int n;
  void *cvode;
  SUNLinearSolver solver;
} Heat;

static int heat_precondition(sunrealtype t, N_Vector u, N_Vector rate, N_Vector r, N_Vector z, sunrealtype gamma,
                             sunrealtype delta, int side, void *data) {
  (void)t, (void)u, (void)rate, (void)delta, (void)side;
  int n = ((Heat *)data)->n;
  N_VScale(1 / (1 + 4 * gamma * (n + 1) * (n + 1)), r, z);
  return 0;
}

/* Returns zero, as do the others, if all went well. */
static int heat_begin(Heat *heat, int n, CVRhsFn rate, N_Vector u) {
  N_VConst(0, u);
  heat->n = n;
  heat->cvode = CVodeCreate(CV_BDF, u->sunctx);
  heat->solver = SUNLinSol_PCG(u, SUN_PREC_LEFT, 40, u->sunctx);
  return CVodeInit(heat->cvode, rate, 0, u) || CVodeSetUserData(heat->cvode, heat) ||
         CVodeSStolerances(heat->cvode, 1e-5, 1e-10) || CVodeSetMaxNumSteps(heat->cvode, 100000) ||
         CVodeSetLinearSolver(heat->cvode, heat->solver, NULL) ||
         CVodeSetPreconditioner(heat->cvode, NULL, heat_precondition);
}

static int heat_advance(Heat *heat, sunrealtype until, N_Vector u) {
  sunrealtype reached;
  return CVode(heat->cvode, until, u, &reached, CV_NORMAL) < 0;
}

static void heat_end(Heat *heat) {
  CVodeFree(&heat->cvode);
  SUNLinSolFree(heat->solver);
}

#endif
