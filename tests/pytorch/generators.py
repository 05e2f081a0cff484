"""Random arguments for each operator of the importer's table, by the names in its schema.

A generator may draw arguments that PyTorch refuses, such as a dtype that the operator does not
take. Those draws are dropped.
"""

import math
import random
from functools import partial

import torch

FLOATS = [torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
DTYPES = [*FLOATS, *INTEGERS, torch.bool]
BYTE_FLOATS = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
SPECIALS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5]
# Each is rounded by some dtype, so that a comparison in the wrong one shows.
NUMBERS = [0, 1, -1, 2, 3, -3, 7, 255, 2049, 2**24 + 1, 0.1, 0.3, 0.5, -0.5, 2.5, -1.5, True]


class Draw(random.Random):
    """The choices of one case. Its tensors have one dtype, unless they ask for another."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = self.choice(DTYPES)
        self.has_specials = self.chance(0.3)

    def chance(self, share=0.5):
        return self.random() < share

    def maybe(self, value):
        return value if self.chance(0.7) else None

    def sizes(self, count, least=1, most=4):
        return [self.randint(least, most) for _ in range(count)]

    def shape(self, least_rank=0):
        return self.sizes(self.randint(least_rank, 4))

    def broadcasting_to(self, shape):
        added = self.choice([0, 0, self.randint(0, len(shape))])
        return [size if self.chance(0.8) else 1 for size in shape[added:]]

    def axis(self, x):
        return self.randrange(-max(x.ndim, 1), max(x.ndim, 1))

    def axes(self, x):
        chosen = self.sample(range(x.ndim), self.randint(0, x.ndim))
        return [axis - x.ndim * self.chance() for axis in chosen]

    def tensor(self, shape, dtype=None, tame=False):
        """Sums of `tame` floats are finite in any order, and lose little to cancellation."""
        dtype = dtype or self.dtype

        def number():
            if dtype == torch.bool:
                return self.chance()
            if not dtype.is_floating_point:
                if self.has_specials and self.chance(0.3):
                    return self.choice([torch.iinfo(dtype).min, torch.iinfo(dtype).max])
                return int(self.choice(NUMBERS)) if self.chance(0.3) else self.randint(-9, 9)
            if self.has_specials and not tame and self.chance(0.3):
                return self.choice(SPECIALS)
            return self.choice(NUMBERS) if not tame and self.chance(0.3) else self.gauss(0, 1.5)

        exact = torch.float64 if dtype.is_floating_point else torch.int64
        values = torch.tensor([number() for _ in range(math.prod(shape))], dtype=exact)
        values = values.to(dtype).view(list(shape))
        return values.mT.contiguous().mT if len(shape) > 1 and self.chance(0.2) else values

    def tame(self, *shape):
        return self.tensor(shape, tame=True)

    def places(self, shape, size, negative=False):
        places = [self.randrange(-size * negative, size) for _ in range(math.prod(shape))]
        return torch.tensor(places, dtype=torch.int64).view(list(shape))

    def number(self):
        return self.choice(SPECIALS if self.has_specials and self.chance(0.3) else NUMBERS)

    def factor(self):
        return self.choice([0, 1, 1, 2, -1, -3] + [0.5, -0.3] * self.dtype.is_floating_point)

    def any_dtype(self):
        return self.dtype if self.chance() else self.choice(DTYPES)


# For arguments that an operator's generator leaves out.
BY_TYPE = {
    "bool": Draw.chance,
    "Optional[bool]": lambda draw: draw.choice([None, False, True]),
    "Optional[ScalarType]": lambda draw: draw.choice([None, draw.choice(DTYPES)]),
    "Optional[Layout]": lambda draw: draw.maybe(torch.strided),
    "Optional[Device]": lambda draw: draw.maybe(torch.device("cpu")),
    "Optional[MemoryFormat]": lambda draw: draw.choice(
        [None, torch.preserve_format, torch.contiguous_format, torch.channels_last]
    ),
}
GENERATORS = {}
"""By an operator's name. Each takes a `Draw`, and the types of the overload's arguments by name."""


def generates(names):
    def register(generator):
        GENERATORS.update(dict.fromkeys(names.split(), generator))
        return generator

    return register


def arguments(overload, seed):
    """A value for every argument in the schema, in its order."""
    name, draw = overload.overloadpacket.__name__, Draw(f"{overload} {seed}")
    assert name in GENERATORS, f"{overload} has no generator"
    types = {each.name: str(each.real_type) for each in overload._schema.arguments}
    drawn = GENERATORS[name](draw, types)
    for argument, kind in types.items():
        if argument not in drawn:
            assert kind in BY_TYPE, f"`{argument}` of {overload} has no generator"
            drawn[argument] = BY_TYPE[kind](draw)
    return {argument: drawn[argument] for argument in types}


# Each element alone


@generates("exp expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh")
@generates("erf abs neg sign ceil floor round trunc reciprocal relu sigmoid isnan isinf atan2")
@generates("bitwise_not bitwise_and bitwise_or bitwise_xor maximum minimum mul remainder fmod pow")
@generates("logical_not logical_and logical_or logical_xor eq ne lt le gt ge clamp hardtanh")
@generates("bitwise_left_shift bitwise_right_shift alias clone")
def pointwise(draw, types):
    shape, drawn = draw.shape(), {}
    for name, kind in types.items():
        if "Tensor" in kind:
            drawn[name] = draw.tensor(draw.broadcasting_to(shape), draw.any_dtype())
        elif "number" in kind:
            drawn[name] = draw.number()
        if name in drawn and "Optional" in kind:
            drawn[name] = draw.maybe(drawn[name])
    return drawn


@generates("__lshift__ __rshift__")
def _(draw, types):
    """PyTorch shifts a `bool`, but does not trace that."""
    drawn = pointwise(draw, types)
    is_boolean = {name: getattr(each, "dtype", None) == torch.bool for name, each in drawn.items()}
    return {name: each.byte() if is_boolean[name] else each for name, each in drawn.items()}


@generates("add sub")
def _(draw, types):
    drawn = pointwise(draw, types)
    if draw.chance():
        return drawn | {"alpha": 1}
    # The product is rounded, or not, as the processor has it. So nothing large may cancel.
    for name in ("self", "other"):
        if isinstance(drawn[name], torch.Tensor):
            drawn[name] = draw.tame(*drawn[name].shape)
    return drawn | {"alpha": draw.factor()}


@generates("div")
def _(draw, types):
    return pointwise(draw, types) | {"rounding_mode": draw.choice([None, "floor", "trunc"])}


@generates("leaky_relu elu gelu")
def _(draw, types):
    factors = {name: draw.factor() for name, kind in types.items() if kind == "number"}
    x = draw.tensor(draw.shape(), tame="approximate" in types)
    return {"self": x, "approximate": draw.choice(["none", "tanh"]), **factors}


@generates("rrelu")
def _(draw, types):
    lower, upper = sorted([draw.random(), draw.random()])
    x = draw.tensor(draw.shape())
    return {"self": x, "lower": lower, "upper": upper, "training": False, "generator": None}


@generates("native_dropout")
def _(draw, types):
    return {"input": draw.tensor(draw.shape()), "p": draw.random(), "train": False}


@generates("where")
def _(draw, types):
    drawn = pointwise(draw, types)
    return drawn | {"condition": draw.tensor(drawn["condition"].shape, torch.bool)}


@generates("fake_quantize_per_tensor_affine")
def _(draw, types):
    low, high = draw.choice([(0, 255), (-128, 127), (-8, 7), (0, 1)])
    return {
        "self": draw.tensor(draw.shape()),
        "scale": draw.choice([0.1, 0.25, 1.0, 0.013]),
        "zero_point": draw.randint(low, high),
        "quant_min": low,
        "quant_max": high,
    }


def _convertible(draw, shape, source, target):
    """What a float out of range becomes in int32 or int64 depends on the processor."""
    is_open = source.is_floating_point and target in (torch.int32, torch.int64)
    return draw.tensor(shape, source, tame=is_open)


@generates("_to_copy")
def _(draw, types):
    source, target = (draw.choice(DTYPES + BYTE_FLOATS) for _ in range(2))
    x = _convertible(draw, draw.shape(), source, target)
    return {"self": x, "dtype": draw.maybe(target), "pin_memory": draw.maybe(False)}


@generates("copy")
def _(draw, types):
    x = draw.tensor(draw.shape())
    src = _convertible(draw, draw.broadcasting_to(x.shape), draw.any_dtype(), x.dtype)
    return {"self": x, "src": src}


@generates("full_like")
def _(draw, types):
    x = draw.tensor(draw.shape())
    return {"self": x, "fill_value": draw.number(), "pin_memory": draw.maybe(False)}


# Shapes


@generates("squeeze flip")
def _(draw, types):
    x = draw.tensor(draw.sizes(draw.randint(0, 4), most=2))
    dim = draw.axis(x) if types.get("dim") == "int" else draw.axes(x)
    return {"self": x, "dim": dim, "dims": draw.axes(x)}


@generates("unsqueeze")
def _(draw, types):
    x = draw.tensor(draw.shape())
    return {"self": x, "dim": draw.randint(-x.ndim - 1, x.ndim)}


@generates("view")
def _(draw, types):
    def factored():
        sizes = [1] * draw.randint(1, 4)
        for prime in (2, 2, 3, 3):
            sizes[draw.randrange(len(sizes))] *= prime
        return sizes

    size = factored()
    return {"self": draw.tensor(factored()), "size": draw.choice([size, [-1, *size[1:]]])}


@generates("permute")
def _(draw, types):
    x = draw.tensor(draw.shape())
    order = draw.sample(range(x.ndim), x.ndim)
    return {"self": x, "dims": [axis - x.ndim * draw.chance() for axis in order]}


@generates("expand")
def _(draw, types):
    shape = draw.shape()
    size = [-1 if draw.chance(0.2) else each for each in shape]
    return {"self": draw.tensor(draw.broadcasting_to(shape)), "size": size}


@generates("repeat")
def _(draw, types):
    x = draw.tensor(draw.sizes(draw.randint(0, 3)))
    return {"self": x, "repeats": draw.sizes(x.ndim + draw.randint(0, 1), most=3)}


@generates("slice slice_scatter")
def _(draw, types):
    x = draw.tensor([draw.randint(1, 7)] * draw.randint(1, 3))
    start, end = draw.maybe(draw.randint(-8, 4)), draw.maybe(draw.randint(-4, 8))
    cut = {"dim": draw.axis(x), "start": start, "end": end, "step": draw.randint(1, 3)}
    return {"self": x, "src": draw.tensor(torch.ops.aten.slice(x, **cut).shape), **cut}


@generates("select select_scatter")
def _(draw, types):
    x = draw.tensor(draw.shape(1))
    dim = draw.axis(x)
    index = draw.randrange(-x.shape[dim], x.shape[dim])
    return {"self": x, "src": draw.tensor(x.select(dim, index).shape), "dim": dim, "index": index}


@generates("split_with_sizes")
def _(draw, types):
    x, first = draw.tensor([4] * draw.randint(1, 3)), draw.randint(0, 4)
    second = draw.randint(0, 4 - first)
    return {"self": x, "split_sizes": [first, second, 4 - first - second], "dim": draw.axis(x)}


@generates("diagonal")
def _(draw, types):
    x = draw.tensor(draw.shape(2))
    return {"self": x, "offset": draw.randint(-2, 2), "dim1": draw.axis(x), "dim2": draw.axis(x)}


@generates("unfold")
def _(draw, types):
    x = draw.tensor(draw.sizes(draw.randint(0, 3), most=7))
    size, step = draw.sizes(2, most=3)
    return {"self": x, "dimension": draw.axis(x), "size": size, "step": step}


@generates("cat")
def _(draw, types):
    shape = draw.shape(1)
    dim, tensors = draw.randrange(-len(shape), len(shape)), []
    for _ in range(draw.randint(1, 3)):
        shape[dim] = draw.choice([0, 2, 2, 2, 3])
        tensors.append(draw.tensor(shape, draw.any_dtype()))
    return {"tensors": tensors, "dim": dim}


@generates("constant_pad_nd")
def _(draw, types):
    x = draw.tensor(draw.shape(1))
    pad = draw.sizes(2 * draw.randint(0, x.ndim), -1, 2)
    return {"self": x, "pad": pad, "value": draw.number()}


# Subscripts


def _subscripts(draw, x, masks):
    """Masks are constant, or else the result's shape would depend on their values."""
    picked, indices, axis = draw.sizes(draw.randint(0, 2), most=3), [], 0
    while axis < x.ndim and (not indices or draw.chance(0.7)):
        if masks and draw.chance(0.3):
            shape = x.shape[axis : axis + draw.randint(1, 2)]
            mask = draw.tensor(shape, torch.bool).to(draw.choice([torch.bool, torch.uint8]))
            indices.append(mask)
            axis += len(shape)
        else:
            places = draw.places(draw.broadcasting_to(picked), x.shape[axis], negative=True)
            indices.append(draw.maybe(places.int() if draw.chance(0.2) else places))
            axis += 1
    return indices if any(each is not None for each in indices) else [draw.places([2], 1)]


@generates("index")
def _(draw, types):
    x = draw.tensor(draw.shape(1))
    return {"self": x, "indices": _subscripts(draw, x, masks=True)}


@generates("_unsafe_index")
def _(draw, types):
    x = draw.tensor(draw.shape(1))
    return {"self": x, "indices": _subscripts(draw, x, masks=False)}


@generates("index_put")
def _(draw, types):
    x = draw.tame(*draw.shape(1))
    indices = _subscripts(draw, x, masks=True)
    shape = torch.ops.aten.index(x, indices).shape
    return {"self": x, "indices": indices, "values": draw.tame(*draw.broadcasting_to(shape))}


@generates("embedding")
def _(draw, types):
    weight = draw.tensor(draw.sizes(2))
    indices = draw.places(draw.shape(), len(weight))
    return {"weight": weight, "indices": indices, "padding_idx": draw.randrange(-1, len(weight))}


@generates("index_select")
def _(draw, types):
    x = draw.tensor(draw.shape())
    dim = draw.axis(x)
    index = draw.places(draw.sizes(draw.randint(0, 1)), x.shape[dim] if x.ndim else 1)
    return {"self": x, "dim": dim, "index": index}


@generates("gather scatter scatter_add")
def _(draw, types):
    x = draw.tame(*draw.shape())
    dim, shape = draw.axis(x), [draw.randint(1, size) for size in x.shape]
    index = draw.places(shape, x.shape[dim] if x.ndim else 1)
    src = draw.tame(*(size + draw.randint(0, 1) for size in shape))
    return {"self": x, "dim": dim, "index": index, "src": src, "value": draw.number()}


@generates("one_hot")
def _(draw, types):
    return {"self": draw.places(draw.shape(), 3), "num_classes": draw.randint(3, 5)}


# Reductions


@generates("amax amin max min argmax argmin any")
def reduction(draw, types, tame=False):
    x, kind = draw.tensor(draw.shape(), tame=tame), types.get("dim", "")
    dim = draw.axes(x) if "List" in kind else draw.axis(x)
    return {"self": x, "dim": draw.maybe(dim) if "Optional" in kind else dim}


@generates("sum mean cumsum prod var var_mean linalg_vector_norm _softmax _log_softmax")
def _(draw, types):
    drawn = reduction(draw, types, tame=True)
    x = drawn["self"]
    dtype = draw.choice([None, draw.choice(DTYPES)])
    if x.is_floating_point() and draw.has_specials and dtype is None:
        x[draw.tensor(x.shape, torch.bool) & (x > 2)] = draw.choice(SPECIALS)
    if x.dtype in INTEGERS and dtype in FLOATS:
        x %= 5  # The largest integers would cancel.
    correction = draw.choice([None, 0, 1, 2, 0.5, -1])
    return drawn | {"dtype": dtype, "correction": correction, "ord": draw.choice([1, 2, 2.0])}


@generates("topk")
def _(draw, types):
    """PyTorch does not say which of equal elements it takes, so there are none."""
    shape = draw.sizes(draw.randint(0, 3), most=5)
    values = torch.tensor(draw.sample(range(-64, 64), math.prod(shape))).to(draw.dtype)
    if values.is_floating_point() and draw.has_specials:
        values[draw.randrange(len(values))] = math.nan
    x = values.view(shape)
    k = draw.randint(0, x.shape[0]) if shape else 1
    return {"self": x, "k": k, "dim": draw.axis(x), "sorted": k > 1 or draw.chance()}


# Windows


def _image(draw, axes, tame):
    shape = [*draw.sizes(draw.randint(1, 2), most=2), *draw.sizes(axes, most=9 - axes)]
    return draw.tensor(shape, tame=tame)


def _pool(axes, tame):
    def generator(draw, types):
        def each(least, most):
            return draw.sizes(axes if draw.chance(0.8) else 1, least, most)

        x, padding = _image(draw, axes, tame), each(0, 1)
        # A window that holds nothing but padding has no maximum whose place could be given.
        dilation = each(1, 2) if min(x.shape[-axes:]) > 1 else [1]
        return {
            "self": x,
            "kernel_size": each(1 + max(padding), 3),
            "stride": each(1, 3) if draw.chance(0.8) else [],
            "padding": padding,
            "dilation": dilation,
            "divisor_override": draw.choice([None, None, 3, -2]),
            "output_size": draw.sizes(axes, most=5),
        }

    return generator


generates("max_pool2d_with_indices adaptive_max_pool2d")(_pool(2, tame=False))
generates("max_pool3d_with_indices adaptive_max_pool3d")(_pool(3, tame=False))
generates("avg_pool2d adaptive_avg_pool2d _adaptive_avg_pool2d")(_pool(2, tame=True))
generates("avg_pool3d adaptive_avg_pool3d _adaptive_avg_pool3d")(_pool(3, tame=True))


def _resizing(axes, draw, types):
    x = draw.tame(draw.randint(1, 2), draw.choice([1, 3, 5]), *draw.sizes(axes, most=9 - 2 * axes))
    if draw.chance(0.4):
        x = draw.places(x.shape, 256).byte()
    scales = [draw.choice([0.6, 1.0, 1.1, 1.5, 2.0, 2.1, 2.7]) for _ in range(axes)]
    size = [int(old * scale) for old, scale in zip(x.shape[2:], scales, strict=True)]
    if draw.chance():
        return {"input": x, "output_size": None, "scale_factors": scales}
    return {"input": x, "output_size": size, "scale_factors": None}


generates("upsample_bicubic2d")(partial(_resizing, 2))
for _axes, _linear in enumerate(["linear", "bilinear", "trilinear"], 1):
    for _stem in (f"upsample_{_linear}", "upsample_nearest", "_upsample_nearest_exact"):
        generates(f"{_stem}{_axes}d")(partial(_resizing, _axes))


# Layers


@generates("matmul")
def _(draw, types):
    stack, (rows, depth, columns) = draw.sizes(draw.randint(0, 2)), draw.sizes(3)
    left = [*draw.broadcasting_to(stack), rows, depth] if draw.chance(0.8) else [depth]
    right = [*draw.broadcasting_to(stack), depth, columns] if draw.chance(0.8) else [depth]
    return {"self": draw.tame(*left), "other": draw.tame(*right)}


def _product(*stack):
    def generator(draw, types):
        rows, depth, columns = draw.sizes(3)
        return {"self": draw.tame(*stack, rows, depth), "mat2": draw.tame(*stack, depth, columns)}

    return generator


generates("mm")(_product())
generates("bmm")(_product(2))


@generates("addmm addmv")
def _(draw, types):
    rows, depth, columns = draw.sizes(3)
    bias = draw.tame(*draw.broadcasting_to([rows] if "vec" in types else [rows, columns]))
    left, factors = draw.tame(rows, depth), {"beta": draw.factor(), "alpha": draw.factor()}
    right = {"mat2": draw.tame(depth, columns), "vec": draw.tame(depth)}
    return {"self": bias, "mat1": left, "mat": left, **right, **factors}


@generates("linear")
def _(draw, types):
    x, outputs = draw.tame(*draw.shape(1)), draw.sizes(draw.chance(0.8))
    bias = draw.maybe(draw.tame(*draw.broadcasting_to(outputs)))
    return {"input": x, "weight": draw.tame(*outputs, x.shape[-1]), "bias": bias}


@generates("convolution")
def _(draw, types):
    axes, groups, transposed = draw.randint(1, 3), draw.randint(1, 2), draw.chance()
    inputs, outputs = draw.sizes(2, most=2)
    channels = (inputs * groups, outputs) if transposed else (outputs * groups, inputs)
    stride = draw.sizes(axes, most=3)
    return {
        "input": draw.tame(draw.randint(1, 2), inputs * groups, *draw.sizes(axes, 2, 8 - axes)),
        "weight": draw.tame(*channels, *draw.sizes(axes, most=3)),
        "bias": draw.maybe(draw.tame(outputs * groups)),
        "stride": stride,
        "padding": draw.sizes(axes, 0, 2),
        "dilation": draw.sizes(axes, most=2),
        "transposed": transposed,
        "output_padding": [draw.randrange(step) * transposed for step in stride],
        "groups": groups,
    }


@generates("_native_batch_norm_legit_no_training _native_batch_norm_legit native_group_norm")
def _(draw, types):
    x = draw.tame(draw.randint(2, 3), 4, *draw.sizes(draw.randint(0, 2), least=2))
    return {
        "input": x,
        "weight": draw.maybe(draw.tame(4)),
        "bias": draw.maybe(draw.tame(4)),
        "running_mean": draw.tame(4),
        "running_var": draw.tame(4) ** 2,
        "training": True,
        "momentum": draw.random(),
        "eps": draw.choice([1e-2, 0.5]),
        "N": len(x),
        "C": 4,
        "HxW": x[0, 0].numel(),
        "group": draw.choice([1, 2, 4]),
    }


@generates("layer_norm")
def _(draw, types):
    x = draw.tame(*[3] * draw.randint(1, 3))
    sizes = list(x.shape[draw.randrange(x.ndim) :])
    weight, bias = (draw.maybe(draw.tame(*sizes)) for _ in range(2))
    eps = draw.choice([1e-2, 0.5])
    return {"input": x, "normalized_shape": sizes, "weight": weight, "bias": bias, "eps": eps}


@generates("scaled_dot_product_attention")
def _(draw, types):
    queries, keys, depth, width = draw.sizes(4)
    batch, heads, shares_heads = draw.sizes(draw.chance(0.7)), draw.randint(1, 2), draw.chance(0.3)
    width = depth if draw.chance(0.7) else width
    stack = [*batch, heads * (1 + shares_heads)]
    shape = [*draw.broadcasting_to(stack), queries, keys]
    return {
        "query": draw.tame(*stack, queries, depth),
        "key": draw.tame(*batch, heads, keys, depth),
        "value": draw.tame(*batch, heads, keys, width),
        "attn_mask": draw.choice([None, draw.tensor(shape, torch.bool), draw.tame(*shape)]),
        "dropout_p": 0.0,
        "scale": draw.maybe(draw.random()),
        "enable_gqa": shares_heads,
    }
