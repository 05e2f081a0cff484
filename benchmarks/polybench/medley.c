// The twins of medley.py. Macros give the element type T and the sizes, and select one kernel.

static inline T min(T a, T b) { return a < b ? a : b; }
static inline T max(T a, T b) { return a > b ? a : b; }

#ifdef KERNEL_DERICHE
void kernel(T a1, T a2, T a3, T a4, T b1, T b2, T image[restrict W][H], T result[restrict W][H],
            T forward[restrict W][H], T backward[restrict W][H]) {
  for (int i = 0; i < W; i++) {
    T x1 = 0, y1 = 0, y2 = 0;
    for (int j = 0; j < H; j++) {
      forward[i][j] = a1 * image[i][j] + a2 * x1 + b1 * y1 + b2 * y2;
      x1 = image[i][j];
      y2 = y1;
      y1 = forward[i][j];
    }
  }
  for (int i = 0; i < W; i++) {
    T x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (int j = H - 1; j >= 0; j--) {
      backward[i][j] = a3 * x1 + a4 * x2 + b1 * y1 + b2 * y2;
      x2 = x1;
      x1 = image[i][j];
      y2 = y1;
      y1 = backward[i][j];
    }
  }
  for (int i = 0; i < W; i++)
    for (int j = 0; j < H; j++)
      result[i][j] = forward[i][j] + backward[i][j];
  for (int j = 0; j < H; j++) {
    T x1 = 0, y1 = 0, y2 = 0;
    for (int i = 0; i < W; i++) {
      forward[i][j] = a1 * result[i][j] + a2 * x1 + b1 * y1 + b2 * y2;
      x1 = result[i][j];
      y2 = y1;
      y1 = forward[i][j];
    }
  }
  for (int j = 0; j < H; j++) {
    T x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (int i = W - 1; i >= 0; i--) {
      backward[i][j] = a3 * x1 + a4 * x2 + b1 * y1 + b2 * y2;
      x2 = x1;
      x1 = result[i][j];
      y2 = y1;
      y1 = backward[i][j];
    }
  }
  for (int i = 0; i < W; i++)
    for (int j = 0; j < H; j++)
      result[i][j] = forward[i][j] + backward[i][j];
}
#endif

#ifdef KERNEL_FLOYD_WARSHALL
void kernel(T path[restrict N][N]) {
  for (int k = 0; k < N; k++)
    for (int i = 0; i < N; i++)
      for (int j = 0; j < N; j++)
        path[i][j] = min(path[i][j], path[i][k] + path[k][j]);
}
#endif

#ifdef KERNEL_NUSSINOV
void kernel(T bases[restrict N], T table[restrict N][N]) {
  for (int i = N - 1; i >= 0; i--)
    for (int j = i + 1; j < N; j++) {
      table[i][j] = max(table[i][j], table[i][j - 1]);
      table[i][j] = max(table[i][j], table[i + 1][j]);
      if (i < j - 1) {
        T paired = bases[i] + bases[j] == 3;
        table[i][j] = max(table[i][j], table[i + 1][j - 1] + paired);
      } else {
        table[i][j] = max(table[i][j], table[i + 1][j - 1]);
      }
      for (int k = i + 1; k < j; k++)
        table[i][j] = max(table[i][j], table[i][k] + table[k + 1][j]);
    }
}
#endif
