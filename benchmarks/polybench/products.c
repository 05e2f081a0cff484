// The twins of products.py. Macros give the element type T and the sizes, and select one kernel.

#ifdef KERNEL_2MM
void kernel(T alpha, T beta, T product[restrict NI][NJ], T A[restrict NI][NK], T B[restrict NK][NJ],
            T C[restrict NJ][NL], T D[restrict NI][NL]) {
  for (int i = 0; i < NI; i++)
    for (int j = 0; j < NJ; j++) {
      product[i][j] = 0;
      for (int k = 0; k < NK; k++)
        product[i][j] += alpha * A[i][k] * B[k][j];
    }
  for (int i = 0; i < NI; i++)
    for (int j = 0; j < NL; j++) {
      D[i][j] *= beta;
      for (int k = 0; k < NJ; k++)
        D[i][j] += product[i][k] * C[k][j];
    }
}
#endif

#ifdef KERNEL_3MM
void kernel(T E[restrict NI][NJ], T A[restrict NI][NK], T B[restrict NK][NJ], T F[restrict NJ][NL],
            T C[restrict NJ][NM], T D[restrict NM][NL], T G[restrict NI][NL]) {
  for (int i = 0; i < NI; i++)
    for (int j = 0; j < NJ; j++) {
      E[i][j] = 0;
      for (int k = 0; k < NK; k++)
        E[i][j] += A[i][k] * B[k][j];
    }
  for (int i = 0; i < NJ; i++)
    for (int j = 0; j < NL; j++) {
      F[i][j] = 0;
      for (int k = 0; k < NM; k++)
        F[i][j] += C[i][k] * D[k][j];
    }
  for (int i = 0; i < NI; i++)
    for (int j = 0; j < NL; j++) {
      G[i][j] = 0;
      for (int k = 0; k < NJ; k++)
        G[i][j] += E[i][k] * F[k][j];
    }
}
#endif

#ifdef KERNEL_ATAX
void kernel(T A[restrict M][N], T x[restrict N], T y[restrict N], T product[restrict M]) {
  for (int i = 0; i < N; i++)
    y[i] = 0;
  for (int i = 0; i < M; i++) {
    product[i] = 0;
    for (int j = 0; j < N; j++)
      product[i] += A[i][j] * x[j];
    for (int j = 0; j < N; j++)
      y[j] += A[i][j] * product[i];
  }
}
#endif

#ifdef KERNEL_BICG
void kernel(T A[restrict N][M], T s[restrict M], T q[restrict N], T p[restrict M],
            T r[restrict N]) {
  for (int i = 0; i < M; i++)
    s[i] = 0;
  for (int i = 0; i < N; i++) {
    q[i] = 0;
    for (int j = 0; j < M; j++) {
      s[j] += r[i] * A[i][j];
      q[i] += A[i][j] * p[j];
    }
  }
}
#endif

#ifdef KERNEL_DOITGEN
void kernel(T A[restrict NR][NQ][NP], T C[restrict NP][NP], T total[restrict NP]) {
  for (int r = 0; r < NR; r++)
    for (int q = 0; q < NQ; q++) {
      for (int p = 0; p < NP; p++) {
        total[p] = 0;
        for (int s = 0; s < NP; s++)
          total[p] += A[r][q][s] * C[s][p];
      }
      for (int p = 0; p < NP; p++)
        A[r][q][p] = total[p];
    }
}
#endif

#ifdef KERNEL_MVT
void kernel(T x1[restrict N], T x2[restrict N], T y1[restrict N], T y2[restrict N],
            T A[restrict N][N]) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      x1[i] += A[i][j] * y1[j];
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      x2[i] += A[j][i] * y2[j];
}
#endif
