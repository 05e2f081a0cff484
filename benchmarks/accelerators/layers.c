// The twins of layers.py. Macros give the element type T and the sizes, and select one kernel.

#include <stdint.h>

#define FOR(counter, end) for (int counter = 0; counter < (end); counter++)

#ifdef KERNEL_CONVOLUTION
void kernel(T image[restrict CI][H + 2][W + 2], T weights[restrict CO][CI][3][3], T bias[restrict CO],
            T result[restrict CO][H][W]) {
  FOR(o, CO) FOR(y, H) FOR(x, W) {
    T total = bias[o];
    FOR(c, CI) FOR(r, 3) FOR(s, 3) total += image[c][y + r][x + s] * weights[o][c][r][s];
    result[o][y][x] = 0 > total ? 0 : total;
  }
}
#endif

#ifdef KERNEL_CONVOLUTION_INT8
void kernel(int8_t image[restrict H + 2][W + 2][CI], int8_t weights[restrict CO][3][3][CI],
            int8_t result[restrict H][W][CO]) {
  FOR(y, H) FOR(x, W) FOR(o, CO) {
    int total = 0;
    FOR(r, 3) FOR(s, 3) FOR(c, CI) total += image[y + r][x + s][c] * weights[o][r][s][c];
    total >>= 10;
    result[y][x][o] = total < -128 ? -128 : total > 127 ? 127 : total;
  }
}
#endif

#ifdef KERNEL_DEPTHWISE
void kernel(T image[restrict C][2 * H + 3][2 * W + 3], T weights[restrict C][5][5], T result[restrict C][H][W]) {
  FOR(c, C) FOR(y, H) FOR(x, W) {
    T total = 0;
    FOR(r, 5) FOR(s, 5) total += image[c][2 * y + r][2 * x + s] * weights[c][r][s];
    result[c][y][x] = total;
  }
}
#endif

#ifdef KERNEL_DENSE
void kernel(T inputs[restrict B][K], T weights[restrict N][K], T result[restrict B][N]) {
  FOR(b, B) FOR(n, N) {
    T total = 0;
    FOR(k, K) total += inputs[b][k] * weights[n][k];
    result[b][n] = 0 > total ? 0 : total;
  }
}
#endif

#ifdef KERNEL_DENSE_INT8
void kernel(int8_t inputs[restrict B][K], int8_t weights[restrict K][N], int result[restrict B][N]) {
  FOR(b, B) FOR(n, N) FOR(k, K) result[b][n] += inputs[b][k] * weights[k][n];
}
#endif

#ifdef KERNEL_DENSE_FIXED
void kernel(int16_t inputs[restrict B][K], int16_t weights[restrict K][N], int16_t result[restrict B][N]) {
  FOR(b, B) FOR(n, N) {
    int16_t total = 0;
    FOR(k, K) total += inputs[b][k] * weights[k][n] >> 8;
    result[b][n] = total;
  }
}
#endif
