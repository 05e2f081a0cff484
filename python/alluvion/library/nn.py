"""Layers of neural networks. The names of their loops are Allo's, so its schedules fit them."""

from alluvion.dsl import exp, grid, log, sqrt
from alluvion.ir.types import Fixed, Float, Number, float32, float64
from alluvion.library._schedules import pipelining
from alluvion.library.systolic import systolic
from alluvion.tensors import gelu, relu


def _real(element: Number) -> Number:
    """The format of a layer's statistics, which a narrow type could not hold."""
    return float64 if element.bits > 32 else float32


def _total(element: Number, count: int) -> Number:
    """A type with room for the sum of `count` elements."""
    if isinstance(element, Float):
        return _real(element)
    return Fixed(element.bits + count.bit_length() + 1, element.fracs)


def linear2d[TyX, TyW, TyO, M, N, K](X: "TyX[M, K]", W: "TyW[N, K]", b: "TyO[N]") -> "TyO[M, N]":
    """`X @ W.T + b`, added up in `TyO`."""
    Z: TyO[M, N]
    buf: TyO[N]
    for i in range(M):
        inputs, outputs = X[i], Z[i]
        for j_init in range(N):
            buf[j_init] = 0
        # With `j` innermost, no iteration waits for the sum of the one before.
        for k, j in grid(K, N):
            buf[j] += inputs[k] * W[j, k]
        for j_back in range(N):
            outputs[j_back] = b[j_back] + buf[j_back]
    return Z


def linear3d[TyX, TyW, TyO, B, L, D, M](
    X: "TyX[B, L, D]", W: "TyW[M, D]", bias: "TyO[M]"
) -> "TyO[B, L, M]":
    """`linear2d` of each matrix in a batch."""
    Z: TyO[B, L, M]
    buf: TyO[M]
    for b in range(B):
        for i in range(L):
            inputs, outputs = X[b, i], Z[b, i]
            for j_init in range(M):
                buf[j_init] = 0
            for k, j in grid(D, M):
                buf[j] += inputs[k] * W[j, k]
            for j_back in range(M):
                outputs[j_back] = bias[j_back] + buf[j_back]
    return Z


def relu2d[Ty, H, W](X: "Ty[H, W]") -> "Ty[H, W]":
    Z: Ty[H, W]
    for h, w in grid(H, W):
        Z[h, w] = relu(X[h, w])
    return Z


def relu3d[Ty, N, L, C](X: "Ty[N, L, C]") -> "Ty[N, L, C]":
    Z: Ty[N, L, C]
    for n, l, c in grid(N, L, C):
        Z[n, l, c] = relu(X[n, l, c])
    return Z


def relu4d[Ty, N, C, H, W](X: "Ty[N, C, H, W]") -> "Ty[N, C, H, W]":
    Z: Ty[N, C, H, W]
    for n, c, h, w in grid(N, C, H, W):
        Z[n, c, h, w] = relu(X[n, c, h, w])
    return Z


def GeLU[Ty, L, D](X: "Ty[L, D]") -> "Ty[L, D]":
    """By the formula with `tanh`."""
    Z: Ty[L, D]
    for i, j in grid(L, D, name="gelu"):
        Z[i, j] = gelu(X[i, j])
    return Z


def softmax[Ty, L](X: "Ty[L, L]") -> "Ty[L, L]":
    """Of each row."""
    peaks: _real(Ty)[L] = X[:, 0]
    for i, j in grid(L, L, name="row_max"):
        peaks[i] = max(peaks[i], X[i, j])
    powers: _real(Ty)[L, L]
    totals: _real(Ty)[L]
    for i, j in grid(L, L, name="exp_sum"):
        powers[i, j] = exp(X[i, j] - peaks[i])
        totals[i] += powers[i, j]
    Z: Ty[L, L]
    for i, j in grid(L, L, name="update"):
        Z[i, j] = powers[i, j] / totals[i]
    return Z


def log_softmax[Ty, B, C](X: "Ty[B, C]") -> "Ty[B, C]":
    """Of each row."""
    peaks: _real(Ty)[B] = X[:, 0]
    for i, j in grid(B, C, name="row_max"):
        peaks[i] = max(peaks[i], X[i, j])
    totals: _real(Ty)[B]
    for i, j in grid(B, C, name="exp_sum"):
        totals[i] += exp(X[i, j] - peaks[i])
    offsets = log(totals)
    Z: Ty[B, C]
    for i, j in grid(B, C, name="update"):
        Z[i, j] = X[i, j] - peaks[i] - offsets[i]
    return Z


def layer_norm[Ty, L, D](X: "Ty[L, D]", gamma: "Ty[D]", beta: "Ty[D]") -> "Ty[L, D]":
    """Of each row, with an epsilon of 1e-5."""
    means: _real(Ty)[L]
    for i, j in grid(L, D, name="sum"):
        means[i] += X[i, j]
    for i in grid(L, name="mean_var"):
        means[i] /= D
    # A second pass, because the mean of the squares less the square of the mean cancels.
    squares: _real(Ty)[L]
    for i, j in grid(L, D, name="squares"):
        squares[i] += (X[i, j] - means[i]) ** 2
    deviations = sqrt(squares / D + 1e-5)
    Z: Ty[L, D]
    for i, j in grid(L, D, name="norm"):
        Z[i, j] = (X[i, j] - means[i]) / deviations[i] * gamma[j] + beta[j]
    return Z


def residual_add[Ty, L, D](X1: "Ty[L, D]", X2: "Ty[L, D]") -> "Ty[L, D]":
    Z: Ty[L, D]
    for i, j in grid(L, D):
        Z[i, j] = X1[i, j] + X2[i, j]
    return Z


def modulate_fused[Ty, L, D](X: "Ty[L, D]", scale: "Ty[D]", shift: "Ty[D]") -> "Ty[L, D]":
    """`X * (1 + scale) + shift`"""
    Z: Ty[L, D]
    for i, j in grid(L, D, name="m_fused"):
        Z[i, j] = shift[j] + (scale[j] + 1) * X[i, j]
    return Z


def scaled_dot_product_attention[Ty, H, L, D, M0, M1](
    Q: "Ty[L, D]", K: "Ty[L, D]", V: "Ty[L, D]"
) -> "Ty[L, D]":
    """`softmax(Q @ K.T) @ V` for each of `H` heads, on systolic arrays of `M0` by `M1`.

    As in Allo, nothing is scaled here: divide `Q` by the root of `D // H` first.
    """
    assert D % H == 0, "the heads must divide the width"
    Z: Ty[L, D]
    queries, keys, values = Q.reshape(L, H, -1), K.reshape(L, H, -1), V.reshape(L, H, -1)
    outputs = Z.reshape(L, H, -1)
    for h in range(H):
        scores: Ty[L, L]
        systolic[Ty, Ty, Ty, L, D // H, L, M0, M1, "QKT"](queries[:, h], keys[:, h].T, scores)
        shares = softmax[Ty, L](scores)
        systolic[Ty, Ty, Ty, L, L, D // H, M0, M1, "YV"](shares, values[:, h], outputs[:, h])
    return Z


def RoPE[Ty, H, L, D](
    X: "Ty[L, D]", cos: "Ty[L, D // H // 2]", sin: "Ty[L, D // H // 2]"
) -> "Ty[L, D]":
    """Rotary position embedding: turns each head's first half against its second."""
    assert D % (2 * H) == 0, "each head must have an even width"
    Z: Ty[L, D]
    halves, turned = X.reshape(L, H, 2, -1), Z.reshape(L, H, 2, -1)
    for i, h, j in grid(L, H, D // H // 2, name="rotary"):
        first, second = halves[i, h, 0, j], halves[i, h, 1, j]
        turned[i, h, 0, j] = first * cos[i, j] - second * sin[i, j]
        turned[i, h, 1, j] = first * sin[i, j] + second * cos[i, j]
    return Z


def conv2d[Ty, B, Cin, Cout, H, W, Kh, Kw, Oh, Ow, Sh, Sw, Pd0, Pd1](
    inp: "Ty[B, Cin, H, W]", kernel: "Ty[Cout, Cin, Kh, Kw]", bias: "Ty[Cout]"
) -> "Ty[B, Cout, Oh, Ow]":
    """With strides `Sh` and `Sw`, and `Pd0` rows and `Pd1` columns of zeros on each side."""
    Z: Ty[B, Cout, Oh, Ow]
    for batch, cout, oh, ow in grid(B, Cout, Oh, Ow):
        total = bias[cout]
        for cin, kh, kw in grid(Cin, Kh, Kw):
            if Pd0 <= oh * Sh + kh < H + Pd0 and Pd1 <= ow * Sw + kw < W + Pd1:
                sample = inp[batch, cin, oh * Sh + kh - Pd0, ow * Sw + kw - Pd1]
                total += sample * kernel[cout, cin, kh, kw]
        Z[batch, cout, oh, ow] = total
    return Z


def maxpool2d[Ty, B, C, H, W, K, Oh, Ow, S, Pd](inp: "Ty[B, C, H, W]") -> "Ty[B, C, Oh, Ow]":
    """Windows of `K` by `K` at a stride of `S`, which may reach `Pd` past each side."""
    Z: Ty[B, C, Oh, Ow]
    for batch, c, oh, ow in grid(B, C, Oh, Ow):
        # The window's first element inside the image: a start that suits every type.
        best = inp[batch, c, min(max(oh * S - Pd, 0), H - 1), min(max(ow * S - Pd, 0), W - 1)]
        for kh, kw in grid(K, K):
            if Pd <= oh * S + kh < H + Pd and Pd <= ow * S + kw < W + Pd:
                best = max(best, inp[batch, c, oh * S + kh - Pd, ow * S + kw - Pd])
        Z[batch, c, oh, ow] = best
    return Z


def avgpool2d[Ty, B, C, H, W, K, Oh, Ow, S, Pd](inp: "Ty[B, C, H, W]") -> "Ty[B, C, Oh, Ow]":
    """With the windows of `maxpool2d`. The padding counts as zeros."""
    Z: Ty[B, C, Oh, Ow]
    for batch, c, oh, ow in grid(B, C, Oh, Ow):
        total: _total(Ty, K * K)
        for kh, kw in grid(K, K):
            if Pd <= oh * S + kh < H + Pd and Pd <= ow * S + kw < W + Pd:
                total += inp[batch, c, oh * S + kh - Pd, ow * S + kw - Pd]
        Z[batch, c, oh, ow] = total / (K * K)
    return Z


def batchnorm1d_2d[Ty, B, C](
    X: "Ty[B, C]", gamma: "Ty[C]", beta: "Ty[C]", eps: "_real(Ty)", mean: "Ty[C]", var: "Ty[C]"
) -> "Ty[B, C]":
    """For inference, with the running `mean` and `var`."""
    deviations = sqrt(var + eps)
    Z: Ty[B, C]
    for b, c in grid(B, C):
        Z[b, c] = (X[b, c] - mean[c]) / deviations[c] * gamma[c] + beta[c]
    return Z


def batchnorm1d_3d[Ty, B, C, L](
    X: "Ty[B, C, L]", gamma: "Ty[C]", beta: "Ty[C]", eps: "_real(Ty)", mean: "Ty[C]", var: "Ty[C]"
) -> "Ty[B, C, L]":
    deviations = sqrt(var + eps)
    Z: Ty[B, C, L]
    for b, c, l in grid(B, C, L):
        Z[b, c, l] = (X[b, c, l] - mean[c]) / deviations[c] * gamma[c] + beta[c]
    return Z


def batchnorm2d[Ty, B, C, H, W](
    X: "Ty[B, C, H, W]",
    gamma: "Ty[C]",
    beta: "Ty[C]",
    eps: "_real(Ty)",
    mean: "Ty[C]",
    var: "Ty[C]",
) -> "Ty[B, C, H, W]":
    deviations = sqrt(var + eps)
    Z: Ty[B, C, H, W]
    for b, c, h, w in grid(B, C, H, W):
        Z[b, c, h, w] = (X[b, c, h, w] - mean[c]) / deviations[c] * gamma[c] + beta[c]
    return Z


def repeat_batch3d[Ty, B, L, C, N](X: "Ty[B, L, C]") -> "Ty[N * B, L, C]":
    """`N` copies of the batch, one after another."""
    Y: Ty[N * B, L, C]
    copies = Y.reshape(N, B, L, C)
    for r, b, l, c in grid(N, B, L, C):
        copies[r, b, l, c] = X[b, l, c]
    return Y


def concat[Ty, B, N1, N2, C](X1: "Ty[B, N1, C]", X2: "Ty[B, N2, C]") -> "Ty[B, N1 + N2, C]":
    """Along the middle axis."""
    Y: Ty[B, N1 + N2, C]
    for b, n, c in grid(B, N1 + N2, C):
        Y[b, n, c] = X1[b, n, c] if n < N1 else X2[b, n - N1, c]
    return Y


schedule_linear2d = pipelining(linear2d, "j_init", "j", "j_back")
schedule_linear3d = pipelining(linear3d, "j_init", "j", "j_back")
schedule_relu2d = pipelining(relu2d, "w")
schedule_relu3d = pipelining(relu3d, "c")
schedule_relu4d = pipelining(relu4d, "w")
schedule_gelu = pipelining(GeLU, "j")
schedule_softmax = pipelining(softmax, "exp_sum j", "update j")
schedule_log_softmax = pipelining(log_softmax, "exp_sum j", "update j")
schedule_layernorm = pipelining(layer_norm, "sum j", "mean_var i", "squares j", "norm j")
schedule_residual_add = pipelining(residual_add, "j")
schedule_modulate_fused = pipelining(modulate_fused, "j")
schedule_rope = pipelining(RoPE, "j")
schedule_conv2d = pipelining(conv2d, "cout", "ow")
schedule_maxpool2d = pipelining(maxpool2d, "c", "ow")
schedule_avgpool2d = pipelining(avgpool2d, "c", "ow")
schedule_batchnorm1d_2d = pipelining(batchnorm1d_2d, "c")
schedule_batchnorm1d_3d = pipelining(batchnorm1d_3d, "l")
schedule_batchnorm2d = pipelining(batchnorm2d, "w")
schedule_repeat_batch3d = pipelining(repeat_batch3d, "c")
schedule_concat = pipelining(concat, "c")
