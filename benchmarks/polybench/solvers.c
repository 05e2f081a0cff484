// The twins of solvers.py. Macros give the element type T and the sizes, and select one kernel.

#include <tgmath.h>

#ifdef KERNEL_CHOLESKY
void kernel(T A[restrict N][N]) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j < i; j++) {
      for (int k = 0; k < j; k++)
        A[i][j] -= A[i][k] * A[j][k];
      A[i][j] /= A[j][j];
    }
    for (int k = 0; k < i; k++)
      A[i][i] -= A[i][k] * A[i][k];
    A[i][i] = sqrt(A[i][i]);
  }
}
#endif

#ifdef KERNEL_DURBIN
void kernel(T r[restrict N], T y[restrict N], T z[restrict N]) {
  y[0] = -r[0];
  T beta = 1;
  T alpha = -r[0];
  for (int k = 1; k < N; k++) {
    beta = (1 - alpha * alpha) * beta;
    T total = 0;
    for (int i = 0; i < k; i++)
      total += r[k - i - 1] * y[i];
    alpha = -(r[k] + total) / beta;
    for (int i = 0; i < k; i++)
      z[i] = y[i] + alpha * y[k - i - 1];
    for (int i = 0; i < k; i++)
      y[i] = z[i];
    y[k] = alpha;
  }
}
#endif

#ifdef KERNEL_GRAMSCHMIDT
void kernel(T A[restrict M][N], T R[restrict N][N], T Q[restrict M][N]) {
  for (int k = 0; k < N; k++) {
    T total = 0;
    for (int i = 0; i < M; i++)
      total += A[i][k] * A[i][k];
    R[k][k] = sqrt(total);
    for (int i = 0; i < M; i++)
      Q[i][k] = A[i][k] / R[k][k];
    for (int j = k + 1; j < N; j++) {
      R[k][j] = 0;
      for (int i = 0; i < M; i++)
        R[k][j] += Q[i][k] * A[i][j];
      for (int i = 0; i < M; i++)
        A[i][j] -= Q[i][k] * R[k][j];
    }
  }
}
#endif

#ifdef KERNEL_LU
void kernel(T A[restrict N][N]) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j < i; j++) {
      for (int k = 0; k < j; k++)
        A[i][j] -= A[i][k] * A[k][j];
      A[i][j] /= A[j][j];
    }
    for (int j = i; j < N; j++)
      for (int k = 0; k < i; k++)
        A[i][j] -= A[i][k] * A[k][j];
  }
}
#endif

#ifdef KERNEL_LUDCMP
void kernel(T A[restrict N][N], T b[restrict N], T x[restrict N], T y[restrict N]) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j < i; j++) {
      T lower = A[i][j];
      for (int k = 0; k < j; k++)
        lower -= A[i][k] * A[k][j];
      A[i][j] = lower / A[j][j];
    }
    for (int j = i; j < N; j++) {
      T upper = A[i][j];
      for (int k = 0; k < i; k++)
        upper -= A[i][k] * A[k][j];
      A[i][j] = upper;
    }
  }
  for (int i = 0; i < N; i++) {
    T forward = b[i];
    for (int j = 0; j < i; j++)
      forward -= A[i][j] * y[j];
    y[i] = forward;
  }
  for (int i = N - 1; i >= 0; i--) {
    T backward = y[i];
    for (int j = i + 1; j < N; j++)
      backward -= A[i][j] * x[j];
    x[i] = backward / A[i][i];
  }
}
#endif

#ifdef KERNEL_TRISOLV
void kernel(T L[restrict N][N], T x[restrict N], T b[restrict N]) {
  for (int i = 0; i < N; i++) {
    x[i] = b[i];
    for (int j = 0; j < i; j++)
      x[i] -= L[i][j] * x[j];
    x[i] /= L[i][i];
  }
}
#endif
