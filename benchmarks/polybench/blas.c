// The twins of blas.py. Macros give the element type T and the sizes, and select one kernel.

#ifdef KERNEL_GEMM
void kernel(T alpha, T beta, T C[restrict NI][NJ], T A[restrict NI][NK], T B[restrict NK][NJ]) {
  for (int i = 0; i < NI; i++) {
    for (int j = 0; j < NJ; j++)
      C[i][j] *= beta;
    for (int k = 0; k < NK; k++)
      for (int j = 0; j < NJ; j++)
        C[i][j] += alpha * A[i][k] * B[k][j];
  }
}
#endif

#ifdef KERNEL_GEMVER
void kernel(T alpha, T beta, T A[restrict N][N], T u1[restrict N], T v1[restrict N],
            T u2[restrict N], T v2[restrict N], T w[restrict N], T x[restrict N], T y[restrict N],
            T z[restrict N]) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      A[i][j] = A[i][j] + u1[i] * v1[j] + u2[i] * v2[j];
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      x[i] += beta * A[j][i] * y[j];
  for (int i = 0; i < N; i++)
    x[i] += z[i];
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      w[i] += alpha * A[i][j] * x[j];
}
#endif

#ifdef KERNEL_GESUMMV
void kernel(T alpha, T beta, T A[restrict N][N], T B[restrict N][N], T product[restrict N],
            T x[restrict N], T y[restrict N]) {
  for (int i = 0; i < N; i++) {
    product[i] = 0;
    y[i] = 0;
    for (int j = 0; j < N; j++) {
      product[i] += A[i][j] * x[j];
      y[i] += B[i][j] * x[j];
    }
    y[i] = alpha * product[i] + beta * y[i];
  }
}
#endif

#ifdef KERNEL_SYMM
void kernel(T alpha, T beta, T C[restrict M][N], T A[restrict M][M], T B[restrict M][N]) {
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      T total = 0;
      for (int k = 0; k < i; k++) {
        C[k][j] += alpha * B[i][j] * A[i][k];
        total += B[k][j] * A[i][k];
      }
      C[i][j] = beta * C[i][j] + alpha * B[i][j] * A[i][i] + alpha * total;
    }
}
#endif

#ifdef KERNEL_SYR2K
void kernel(T alpha, T beta, T C[restrict N][N], T A[restrict N][M], T B[restrict N][M]) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j <= i; j++)
      C[i][j] *= beta;
    for (int k = 0; k < M; k++)
      for (int j = 0; j <= i; j++)
        C[i][j] += A[j][k] * alpha * B[i][k] + B[j][k] * alpha * A[i][k];
  }
}
#endif

#ifdef KERNEL_SYRK
void kernel(T alpha, T beta, T C[restrict N][N], T A[restrict N][M]) {
  for (int i = 0; i < N; i++) {
    for (int j = 0; j <= i; j++)
      C[i][j] *= beta;
    for (int k = 0; k < M; k++)
      for (int j = 0; j <= i; j++)
        C[i][j] += alpha * A[i][k] * A[j][k];
  }
}
#endif

#ifdef KERNEL_TRMM
void kernel(T alpha, T A[restrict M][M], T B[restrict M][N]) {
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      for (int k = i + 1; k < M; k++)
        B[i][j] += A[k][i] * B[k][j];
      B[i][j] *= alpha;
    }
}
#endif
