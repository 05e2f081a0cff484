// The twins of algorithms.py. Macros give the element type T and the sizes, and select one kernel.

#include <stdint.h>
#include <tgmath.h>

#define FOR(counter, end) for (int counter = 0; counter < (end); counter++)

static inline T min(T a, T b) { return b < a ? b : a; }
static inline T max(T a, T b) { return b > a ? b : a; }

#ifdef KERNEL_FIR
void kernel(T signal[restrict N + TAPS], T taps[restrict TAPS], T result[restrict N]) {
  FOR(n, N) {
    T total = 0;
    FOR(t, TAPS) total += taps[t] * signal[n + TAPS - t];
    result[n] = total;
  }
}
#endif

#ifdef KERNEL_FILTER_2D
void kernel(T image[restrict H + 2][W + 2], T weights[restrict 9], T result[restrict H][W]) {
  FOR(y, H) FOR(x, W) {
    T total = 0;
    FOR(r, 3) FOR(s, 3) total += weights[3 * r + s] * image[y + r][x + s];
    result[y][x] = total;
  }
}
#endif

#ifdef KERNEL_N_BODY
void kernel(T position[restrict N][3], T mass[restrict N], T force[restrict N][3]) {
  FOR(i, N) FOR(j, N) {
    T dx = position[j][0] - position[i][0];
    T dy = position[j][1] - position[i][1];
    T dz = position[j][2] - position[i][2];
    T square = dx * dx + dy * dy + dz * dz + (T)0.125;
    T pull = mass[j] / (square * sqrt(square));
    force[i][0] += pull * dx;
    force[i][1] += pull * dy;
    force[i][2] += pull * dz;
  }
}
#endif

#ifdef KERNEL_K_MEANS
void kernel(T points[restrict N][D], T centres[restrict K][D], int nearest[restrict N]) {
  FOR(n, N) {
    T best = 1024;
    FOR(k, K) {
      T distance = 0;
      FOR(d, D) distance += (points[n][d] - centres[k][d]) * (points[n][d] - centres[k][d]);
      if (distance < best) {
        best = distance;
        nearest[n] = k;
      }
    }
  }
}
#endif

#ifdef KERNEL_VITERBI
void kernel(T transition[restrict S][S], T emission[restrict STEPS][S], T cost[restrict STEPS][S]) {
  for (int t = 1; t < STEPS; t++) FOR(state, S) {
    T best = cost[t - 1][0] + transition[0][state];
    for (int previous = 1; previous < S; previous++)
      best = min(best, cost[t - 1][previous] + transition[previous][state]);
    cost[t][state] = best + emission[t][state];
  }
}
#endif

#ifdef KERNEL_ALIGNMENT
void kernel(T first[restrict M], T second[restrict N], T score[restrict M + 1][N + 1]) {
  FOR(i, M) FOR(j, N) {
    T matched = score[i][j] + (first[i] == second[j] ? 2 : -1);
    T gap = max(score[i][j + 1], score[i + 1][j]) - 1;
    score[i + 1][j + 1] = max(max(matched, 0), gap);
  }
}
#endif

#ifdef KERNEL_SPARSE
void kernel(T entries[restrict N][L], uint8_t columns[restrict N][L], T vector[restrict 256], T result[restrict N]) {
  FOR(i, N) FOR(j, L) result[i] += entries[i][j] * vector[columns[i][j]];
}
#endif
