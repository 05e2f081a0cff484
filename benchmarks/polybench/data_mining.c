// The twins of data_mining.py. Macros give the element type T and the sizes, and select one kernel.

#include <tgmath.h>

#ifdef KERNEL_CORRELATION
void kernel(T data[restrict N][M], T result[restrict M][M], T mean[restrict M],
            T deviation[restrict M]) {
  for (int j = 0; j < M; j++) {
    mean[j] = 0;
    for (int i = 0; i < N; i++)
      mean[j] += data[i][j];
    mean[j] /= N;
  }
  for (int j = 0; j < M; j++) {
    deviation[j] = 0;
    for (int i = 0; i < N; i++)
      deviation[j] += (data[i][j] - mean[j]) * (data[i][j] - mean[j]);
    deviation[j] /= N;
    deviation[j] = sqrt(deviation[j]);
    deviation[j] = deviation[j] <= (T)0.1 ? 1 : deviation[j];
  }
  for (int i = 0; i < N; i++)
    for (int j = 0; j < M; j++) {
      data[i][j] -= mean[j];
      data[i][j] /= sqrt((T)N) * deviation[j];
    }
  for (int i = 0; i < M - 1; i++) {
    result[i][i] = 1;
    for (int j = i + 1; j < M; j++) {
      result[i][j] = 0;
      for (int k = 0; k < N; k++)
        result[i][j] += data[k][i] * data[k][j];
      result[j][i] = result[i][j];
    }
  }
  result[M - 1][M - 1] = 1;
}
#endif

#ifdef KERNEL_COVARIANCE
void kernel(T data[restrict N][M], T result[restrict M][M], T mean[restrict M]) {
  for (int j = 0; j < M; j++) {
    mean[j] = 0;
    for (int i = 0; i < N; i++)
      mean[j] += data[i][j];
    mean[j] /= N;
  }
  for (int i = 0; i < N; i++)
    for (int j = 0; j < M; j++)
      data[i][j] -= mean[j];
  for (int i = 0; i < M; i++)
    for (int j = i; j < M; j++) {
      result[i][j] = 0;
      for (int k = 0; k < N; k++)
        result[i][j] += data[k][i] * data[k][j];
      result[i][j] /= N - 1;
      result[j][i] = result[i][j];
    }
}
#endif
