"""Random arguments for PyTorch's overloads. Many are such that the operator raises."""

import math
import re
from itertools import pairwise

import torch

DTYPES = [
    *[torch.float32] * 6,
    *(torch.float64, torch.float16, torch.bfloat16, torch.complex64),
    *(torch.int64, torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool),
]
_CODES = [0, 3, 4, 5, 6, 7, 11]
_AXIS = re.compile(r"dim\d?|axis\d|dimension|(start|end)_dim|source|destination|dims(_\w+)?")
_WORDS = {
    "approximate": ["none", "tanh"],
    "indexing": ["ij", "xy"],
    "interpolation": ["linear", "lower", "higher", "midpoint", "nearest"],
    "mode": ["constant", "reflect", "replicate", "circular"],
    "norm": ["forward", "backward", "ortho"],
    "ord": ["fro"],
    "padding": ["same", "valid"],
    "padding_side": ["left", "right"],
    "reduce": ["sum", "amax", "add", "multiply"],
    "rounding_mode": ["floor", "trunc"],
    "side": ["left", "right"],
}
_LEFT_OUT = ("layout", "device", "pin_memory", "memory_format", "generator", "sorter", "path")
_EQUATIONS = """
    ij,jk->ik bij,bjk->bik ij->i ij->ji ii->i ii ij,k->ik i,i i,j ...ij,...jk->...ik ...i,i
    i...,i->... ba,aB ij,ij,ij->j ...i->i ij,ij->ij
""".split()  # noqa: SIM905


class CallMaker:
    """Makes the arguments of one call. They share a dtype and a shape, with some variation."""

    def __init__(self, rng, schema):
        self.rng, self.schema, self.name = rng, schema, schema.kind.partition("::")[2]
        self.dtype = rng.choice(DTYPES)
        self.shape = self.sizes(rng.choice((0, 1, 1, 2, 2, 2, 3, 3, 4)))

    def size(self, least=0):
        return max(least, self.rng.choice((0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 7)))

    def sizes(self, rank, least=0):
        return [self.size(least) for _ in range(rank)]

    def chance(self, share):
        return self.rng.random() < share

    def tensor(self, shape, dtype=None):
        result = torch.rand(shape).mul(0.8).add(0.1).to(dtype or self.dtype)
        return result + 1j * torch.rand(shape) if result.is_complex() else result

    def related_shape(self):
        rng, shape = self.rng, list(self.shape)
        way = rng.choice(("same", "same", "same", "ones", "tail", "swap", "one", "any"))
        if way == "ones":
            return [rng.choice((1, size)) for size in shape]
        if way == "tail":
            return shape[rng.randint(0, len(shape)) :]
        if way == "swap" and len(shape) > 1:
            return [*shape[:-2], shape[-1], self.size()]
        if way == "one" and shape:
            shape[rng.randrange(len(shape))] = self.size()
        return self.sizes(rng.randint(0, 3)) if way == "any" else shape

    def related(self, name):
        if name in ("index", "indices", "offsets", "tensor_indices_or_sections"):
            shape = self.rng.choice((self.related_shape(), self.sizes(1), []))
            return torch.zeros(shape, dtype=torch.int64)
        if name in ("mask", "condition", "attn_mask"):
            return torch.rand(self.related_shape()) > 0.5
        if name == "repeats":
            return torch.ones(self.related_shape()[-1:], dtype=torch.int64) * 2
        return self.tensor(
            self.related_shape(), self.rng.choice(DTYPES) if self.chance(0.2) else None
        )

    def integer(self, name):
        rank = max(len(self.shape), 1)
        if _AXIS.fullmatch(name):
            return self.rng.randint(-rank, rank - self.chance(0.8))
        if name.endswith("dtype"):
            return self.rng.choice(_CODES)
        if name in ("reduction", "mode", "interpolation_mode", "padding_mode"):
            return self.rng.randint(0, 2)
        if name in ("start", "end", "index", "offset", "diagonal", "k", "shifts", "pad", "indices"):
            return self.rng.randint(-3, 5)
        return self.rng.choice((-1, 0, 1, 1, 2, 2, 3, 4))

    def integers(self, argument):
        rng, name, rank = self.rng, argument.name, len(self.shape)
        if _AXIS.fullmatch(name):
            count = rng.choice((rank, rng.randint(0, rank), min(rank, 2)))
            return [axis - rng.choice((0, rank)) for axis in rng.sample(range(rank), count)]
        if name in ("size", "shape", "sizes", "repeats") and self.chance(0.8):
            sizes = rng.choice(
                (
                    rng.sample(self.shape, rank),
                    [math.prod(self.shape[:2]), *self.shape[2:]],
                    [
                        *self.sizes(rng.randint(0, 1)),
                        *(self.size() if s == 1 else s for s in self.shape),
                    ],
                )
            )
            return [-1 if self.chance(0.2) else size for size in sizes]
        count = argument.length or rng.choice((1, 2, 2, 4))
        return [self.integer(name) for _ in range(count)]

    def value(self, argument, pattern):
        rng, name = self.rng, argument.name
        if pattern[0] == "?":
            is_absent = name in _LEFT_OUT or self.chance(0.7 if "dtype" in name else 0.4)
            return None if is_absent else self.value(argument, pattern[1])
        if pattern == ("[]", ("int",)):
            return self.integers(argument)
        if pattern == ("[]", ("t",)):
            return rng.choice(([1, 2], [0.5], [True, False], [[1, 2, 3]] * 2))
        if pattern[0] == "[]":
            return [self.value(argument, pattern[1]) for _ in range(rng.randint(1, 3))]
        return {
            "Tensor": lambda: self.related(name),
            "int": lambda: self.integer(name),
            "bool": lambda: self.chance(0.5) and name != "requires_grad",
            "float": lambda: rng.choice((0.0, 0.5, 1.0, 2.0)),
            "complex": lambda: 1j,
            "Scalar": lambda: rng.choice((0, 1, 1, 2, 3, 7, -2, 0.5, 2.0, -1.5, True)),
            "str": lambda: rng.choice(_WORDS.get(name, [""])),
            "Device": lambda: torch.device("cpu"),
        }[pattern[0]]()

    def arguments(self):
        fitting = next((make for names, make in _FAMILIES if re.fullmatch(names, self.name)), None)
        given, found = fitting(self) if fitting else {}, []
        for position, argument in enumerate(self.schema.arguments):
            if argument.name in given:
                found.append(given[argument.name])
            elif position == 0 and argument.pattern == ("Tensor",):
                is_free = "first" not in given and argument.name != "condition"
                dtype = self.dtype if is_free else torch.bool
                found.append(given["first"] if "first" in given else self.tensor(self.shape, dtype))
            elif argument.default and argument.pattern[0] != "?" and self.chance(0.4):
                found.append(self.schema.default(position))
            else:
                found.append(self.value(argument, argument.pattern))
        return found

    def pattern_of(self, name):
        position = self.schema.position.get(name)
        return () if position is None else self.schema.arguments[position].pattern

    def image(self, channels=None):
        """An input with as many spatial axes as the operator's name says, and their number."""
        digit = re.search(r"(\d)d", self.name)
        count = int(digit[1]) if digit else 2 if "col" in self.name else self.rng.randint(1, 3)
        batch = [] if digit and self.chance(0.2) else [self.size()]
        lengths = [self.rng.randint(1, 9) for _ in range(count)]
        return self.tensor([*batch, self.size() if channels is None else channels, *lengths]), count

    def steps(self, count):
        def each(low, high):
            return [self.rng.randint(low, high) for _ in range(count)]

        return {
            "kernel_size": each(1, 3),
            "stride": [] if "pool" in self.name and self.chance(0.2) else each(1, 3),
            "padding": self.rng.choice(([0] * count, each(0, 1))),
            "dilation": self.rng.choice(([1] * count, each(1, 2))),
            "output_padding": self.rng.choice(([0] * count, each(0, 1))),
            "output_size": each(1, 7),
        }


def _convolution(c):
    groups, inputs, outputs = c.rng.randint(1, 2), c.size(), c.size(1)
    x, count = c.image(groups * inputs)
    given = c.steps(count)
    transposed = "transpose" in c.name or ("transposed" in c.schema.position and c.chance(0.5))
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    if c.pattern_of("padding") == ("str",):
        given |= {"padding": c.rng.choice(("same", "valid")), "stride": [1] * count}
    weight = c.tensor([*channels, *given["kernel_size"]])
    return given | {
        "first": x,
        "weight": weight,
        "bias": None,
        "groups": groups,
        "transposed": transposed,
    }


def _windows(c):
    x, count = c.image()
    given = c.steps(count) | {"first": x, "pad": None}
    if c.name.endswith(("pad1d", "pad2d", "pad3d")):
        given["padding"] = [c.rng.randint(-1, 2) for _ in range(2 * count)]
    if "scale_factors" in c.schema.position:
        scales = [c.rng.choice((0.5, 0.7, 1.1, 1.5, 2.0)) for _ in range(count)]
        given |= c.rng.choice(
            ({"scale_factors": None}, {"scale_factors": scales, "output_size": None})
        )
    if c.name == "col2im":
        steps = [given[name] for name in ("kernel_size", "dilation", "padding", "stride")]
        given |= {"first": torch.ops.aten.im2col(x, *steps), "output_size": list(x.shape[-2:])}
    if c.name.startswith("grid"):
        given["grid"] = c.tensor([len(x), *c.sizes(count), count])
    if "unpool" in c.name:
        places = torch.randperm(math.prod(x.shape[-count:])).view(x.shape[-count:])
        given |= {"indices": places.expand_as(x), "stride": [1] * count}
        given["output_size"] = [length + c.size() for length in x.shape[-count:]]
    if c.name == "__interpolate":
        size = given["output_size"] if c.pattern_of("size")[1][0] == "[]" else c.size(1)
        given |= {"size": size, "scale_factor": None, "mode": "nearest", "antialias": False}
        given |= {"align_corners": None, "recompute_scale_factor": None}
    return given


def _normalization(c):
    channels = c.size(1)
    shape = [c.size(1), channels, *c.sizes(c.rng.randint(0, 2), 1)]
    each = shape[-1:] if "layer" in c.name or "rms" in c.name else [channels]
    given = {name: c.tensor(each) for name in ("weight", "bias", "running_mean", "running_var")}
    given |= {"N": shape[0], "C": channels, "HxW": math.prod(shape[2:]), "group": 1}
    if c.schema.overload == "no_stats":
        given["training"] = True  # PyTorch crashes otherwise.
    return given | {"first": c.tensor(shape), "normalized_shape": each, "num_groups": 1}


def _recurrent(c):
    steps, batch, width, hidden = c.sizes(4, 1)
    gates = (
        hidden
        * {"lstm": 4, "gru": 3, "rnn": 1}[c.name.removeprefix("quantized_").partition("_")[0]]
    )
    weights = [c.tensor([gates, width]), c.tensor([gates, hidden])]
    if c.name.endswith("cell"):
        state = c.tensor([batch, hidden])
        given = {"first": c.tensor([batch, width]), "w_ih": weights[0], "w_hh": weights[1]}
        given |= {"b_ih": None, "b_hh": None}
    else:
        both, batch_first = c.chance(0.5), c.chance(0.5)
        state, leading = c.tensor([1 + both, batch, hidden]), [steps, batch][:: 1 - 2 * batch_first]
        given = {"input": c.tensor([*leading, width]), "data": c.tensor([steps * batch, width])}
        given |= {"params": weights * (1 + both), "batch_sizes": torch.full([steps], batch)}
        given |= {"bidirectional": both, "batch_first": batch_first}
        given |= {"has_biases": False, "num_layers": 1, "dropout": 0.0}
    return given | {"hx": [state, state] if "lstm" in c.name else state}


def _quantized_recurrent(c):
    c.dtype, quantized = torch.float32, torch.ops.quantized
    given = _recurrent(c)
    packed = [quantized.linear_prepack_fp16(weight, None) for weight in given["params"][:2]]
    cells = [quantized.make_quantized_cell_params_fp16(*packed)] * (1 + given["bidirectional"])
    return given | {
        "params": cells,
        "has_biases": True,
        "dtype": torch.float16,
        "use_dynamic": True,
    }


def _quantized(c):
    return {"first": torch.quantize_per_tensor(torch.rand(c.shape), 0.1, 3, torch.quint8)}


def _quantizing(c):
    return {"first": torch.rand(c.shape), "dtype": c.rng.choice((torch.quint8, torch.qint8))}


def _fused_attention(c):
    batch, steps, width = c.size(1), c.size(1), 2 * c.size(1)
    x, square = c.tensor([batch, steps, width]), c.tensor([width, width])
    given = {a.name: c.tensor([width]) for a in c.schema.arguments if a.pattern == ("Tensor",)}
    given |= dict.fromkeys(("src", "query", "key", "value"), x)
    given |= dict.fromkeys(("proj_weight", "ffn_weight_1", "ffn_weight_2"), square)
    given |= {"qkv_weight": c.tensor([3 * width, width]), "qkv_bias": c.tensor([3 * width])}
    return given | {
        "embed_dim": width,
        "num_head": 2,
        "num_heads": 2,
        "mask": None,
        "mask_type": None,
    }


def _attention(c):
    batch, (queries, keys, width, values) = c.sizes(c.rng.randint(0, 2)), c.sizes(4)
    own, other = ([c.rng.choice((size, size, 1)) for size in batch] for _ in range(2))
    mask = c.rng.choice((None, torch.ones(queries, keys), torch.ones(*batch, queries, keys)))
    return {
        "query": c.tensor([*own, queries, width]),
        "key": c.tensor([*other, keys, width]),
        "value": c.tensor([*other, keys, values]),
        "attn_mask": None if mask is None else mask.bool(),
    }


def _product(c):
    batch, rows, inner, columns = c.sizes(4)
    lead = [batch] if "bmm" in c.name else []
    left = c.tensor([*lead, rows, inner])
    right = c.tensor([inner] if "mv" in c.name else [*lead, inner, columns])
    added = c.tensor(c.rng.choice(([], [1], [rows if "mv" in c.name else columns])))
    given = dict.fromkeys(("mat1", "mat", "batch1"), left) | dict.fromkeys(
        ("mat2", "vec", "batch2"), right
    )
    return given | {"first": added if "add" in c.name else left}


def _bilinear(c):
    batch, (left, right, outputs) = c.sizes(c.rng.randint(0, 2)), c.sizes(3)
    given = {"first": c.tensor([*batch, left]), "input2": c.tensor([*batch, right])}
    return given | {"weight": c.tensor([outputs, left, right]), "bias": None}


def _trilinear(c):
    batch, left, right, outputs = c.sizes(4)
    given = {"first": c.tensor([batch, left]), "i2": c.tensor([outputs, left, right])}
    axes = {
        "expand1": [1, 3],
        "expand2": [0],
        "expand3": [1, -2],
        "sumdim": [2, 3],
        "unroll_dim": 1,
    }
    return given | axes | {"i3": c.tensor([batch, right])}


def _permuted(c):
    return {
        "size": list(c.shape),
        "physical_layout": c.rng.sample(range(len(c.shape)), len(c.shape)),
    }


def _einsum(c):
    equation, lengths = c.rng.choice(_EQUATIONS), dict(zip("ijkabB12", c.sizes(8)))
    terms = equation.partition("->")[0].split(",")
    terms = [term.replace("...", c.rng.choice(("", "2", "12"))) for term in terms]
    shapes = [[1 if c.chance(0.15) else lengths[letter] for letter in term] for term in terms]
    return {"equation": equation, "tensors": list(map(c.tensor, shapes))}


def _class_loss(c):
    classes = c.size(1)
    rest = c.sizes(2 if "2d" in c.name else c.rng.choice((0, 0, 1, 2)))
    batch = [] if not rest and c.chance(0.3) else [c.size()]
    x = c.tensor([*batch, classes, *rest])
    is_soft = "cross" in c.name and c.chance(0.3)
    target = x if is_soft else torch.zeros([*batch, *rest], dtype=torch.int64)
    return {"first": x, "target": target, "weight": None, "ignore_index": -100}


def _packing(c):
    steps, batch, rest = c.size(1), c.size(1), c.sizes(c.rng.randint(0, 2), 1)
    given = {"input": c.tensor([steps, batch, *rest]), "lengths": torch.full([batch], 1)}
    given |= {"data": c.tensor([steps * batch, *rest]), "batch_sizes": torch.full([steps], batch)}
    return given | ({"batch_first": False} if "input" in c.schema.position else {})


def _embedding(c):
    count = c.size(1)
    shape = [count] if "bag" in c.name else c.sizes(c.rng.randint(0, 2))
    given = {"weight": c.tensor(c.sizes(2, 1)), "indices": torch.zeros(shape, dtype=torch.int64)}
    given |= {"offsets": torch.tensor([0] * c.size(1) + [count]), "per_sample_weights": None}
    return given | {"padding_idx": None if c.name == "embedding_bag" else -1}


def _of_shape(*tail):
    return lambda c: dict.fromkeys(("first", "other"), c.tensor([*c.shape[:2], *tail]))


def _split(c):
    lengths = c.sizes(c.rng.randint(1, 3))
    given = {"first": c.tensor([*c.shape[:2], sum(lengths)]), "dim": -1, "split_sizes": lengths}
    return given | {
        "split_size": lengths if c.pattern_of("split_size")[:1] == ("[]",) else c.size()
    }


def _strided(c):
    size = c.sizes(2)
    given = {"first": c.tensor([200]), "size": size, "stride": c.sizes(2), "src": c.tensor(size)}
    return given | {"storage_offset": None}


def _scattered(c):
    x = c.tensor(c.sizes(2, 1))
    given = {"first": x, "dim": 0, "index": 0, "start": 0, "end": 1, "step": 1, "offset": 0}
    parts = {"select": x[0], "slice": x[:1], "diagonal": x.diagonal()}
    return given | {"dim1": 0, "dim2": 1, "src": parts[c.name.partition("_")[0]]}


def _unflatten(c):
    sizes = c.sizes(c.rng.randint(1, 3))
    x = c.tensor([*c.shape[:2], math.prod(sizes)])
    return {"first": x, "dim": -1, "sizes": [-1 if c.chance(0.3) else size for size in sizes]}


def _index(c):
    def item():
        index = torch.zeros(c.rng.choice(([], [2], [1], [3, 1], [0])), dtype=torch.int64)
        return c.rng.choice((None, index, index, torch.rand(c.shape[: c.rng.randint(0, 2)]) > 0.5))

    indices = [item() for _ in range(c.rng.randint(1, 3))]
    return {"indices": [*indices[:-1], torch.tensor([0]) if indices[-1] is None else indices[-1]]}


def _weight_norm(c):
    shape = c.sizes(c.rng.randint(1, 3), 1)
    dim = c.rng.randrange(len(shape))
    scale = [size if axis == dim else 1 for axis, size in enumerate(shape)]
    return {"first": c.tensor(shape), "g": c.tensor(scale), "dim": dim}


def _square(c):
    batch, n = c.shape[:2], c.size()
    sides = c.rng.choice(([n], [*batch, n], [*batch, n, c.size()], [n, n], [*c.sizes(1), n, n]))
    matrices = c.tensor([*batch, n, n]) + torch.eye(n).flip(0).to(c.dtype) * 2
    return {"first": matrices, "B": c.tensor(sides)}


def _vectors(c):
    lengths = c.sizes(c.rng.randint(2, 4))
    given = {"vec1": c.tensor(lengths[:1]), "vec2": c.tensor(lengths[1:2])}
    shapes = [[n] for n in lengths[1:]] if "cartesian" in c.name else pairwise(lengths)
    tensors = list(map(c.tensor, shapes))
    return given | {"first": c.tensor(lengths[:2]), "tensors": tensors, "matrices": tensors}


def _affine_grid(c):
    batch, count = c.size(1), c.rng.randint(2, 3)
    return {"first": c.tensor([batch, count, count + 1]), "size": [batch, *c.sizes(count + 1, 1)]}


def _fake_quantize(c):
    shape = c.sizes(c.rng.randint(1, 3))
    axis = c.rng.randrange(len(shape))
    low, high = c.rng.choice(((0, 255), (-128, 127), (0, 15), (-7, 7), (-999, 999)))
    given = {"first": c.tensor(shape) * 3 - 1, "axis": axis, "quant_min": low, "quant_max": high}
    if c.pattern_of("scale") == ("float",):
        return given | {"scale": 0.07, "zero_point": 3}
    each = [shape[axis] if "channel" in c.name else 1]
    zeros = torch.full(each, 3, dtype=torch.int32)
    return given | {"scale": c.tensor(each, torch.float32) / 8, "zero_point": zeros}


def _index_reduce(c):
    x, count = c.tensor([c.size(1), *c.shape[:2]]), c.size()
    given = {"first": x, "index": torch.randint(len(x), [count]), "dim": 0}
    given["reduce"] = c.rng.choice(("prod", "mean", "amax", "amin"))
    return given | {"source": c.tensor([count, *c.shape[:2]])}


def _pairs(c):
    x = c.tensor(c.sizes(c.rng.randint(1, 2)))
    return {"first": x, "input2": x.flip(0), "target": torch.rand(x.shape[:-1]).round() * 2 - 1}


def _transform(c):
    shape = c.sizes(c.rng.randint(2, 3), 1)
    count = c.rng.randint(1, len(shape))
    dims = [dim - c.rng.choice((0, len(shape))) for dim in c.rng.sample(range(len(shape)), count)]
    dims = None if c.name.endswith("n") and c.chance(0.4) else dims
    lengths = [c.rng.choice((-1, c.size(1))) for _ in range(count)] if c.chance(0.5) else None
    return {"first": c.tensor(shape), "dim": dims, "s": lengths}


def _core_transform(c):
    shape = c.sizes(c.rng.randint(1, 3), 2)
    dims = c.rng.sample(range(len(shape)), c.rng.randint(1, len(shape)))
    x = c.tensor(shape, torch.float32 if c.name == "_fft_r2c" else torch.complex64)
    given = {"first": x, "dim": dims, "normalization": c.rng.randint(0, 2)}
    return given | {"last_dim_size": 2 * shape[dims[-1]] - c.rng.randint(1, 2)}


def _spectrogram(c):
    batch, width = c.sizes(c.rng.randint(0, 1), 1), c.rng.randint(4, 9)
    used = c.rng.choice((None, width, width - 1, width - 2))
    given = {"n_fft": width, "hop_length": c.rng.choice((None, 1, 2)), "win_length": used}
    given |= {"window": c.tensor([used or width]).real if c.chance(0.7) else None}
    if c.name == "stft":
        x = c.tensor([*batch, width + c.size()])
        return given | {"first": x, "pad_mode": "reflect", "align_to_window": None}
    bins = c.rng.choice((width, width // 2 + 1))
    x = c.tensor([*batch, bins, c.size(2)], torch.complex64)
    return given | {"first": x, "length": c.rng.choice((None, c.size(1)))}


_FAMILIES = [
    (r"(linalg_)?(inv.*|solve.*|s?logdet|matrix_power)", _square),
    (r"addr|cartesian_prod|linalg_multi_dot|chain_matmul", _vectors),
    (r"affine_grid_generator", _affine_grid),
    (r"fake_quantize.*", _fake_quantize),
    (r"index_reduce", _index_reduce),
    (r"cosine_embedding_loss", _pairs),
    (r"_pdist_forward", lambda c: {"first": c.tensor(c.sizes(2, 1))}),
    (r"_fft_.*", _core_transform),
    (r"i?stft", _spectrogram),
    (r"view_as_complex.*", lambda c: {"first": c.tensor([*c.shape, 2])}),
    (r"view_as_real.*|imag", lambda c: {"first": c.tensor(c.shape, torch.complex64)}),
    (r"fft_.*[2n]", _transform),
    (r"geometric", lambda c: {"p": 0.3}),
    (r"_weight_norm", _weight_norm),
    # PyTorch reads a missing dtype if it is asked for a copy and nothing else.
    (r"to", lambda c: {"copy": False} if c.schema.overload.startswith("prim") else {}),
    (r"_?conv.*", _convolution),
    (r".*(pool|upsample|_pad\dd|im2col|col2im|grid_sampler|interpolate).*", _windows),
    (r".*(batch|instance|layer|group|rms)_norm.*", _normalization),
    (r"(lstm|gru|rnn).*", _recurrent),
    (r"quantized_(lstm|gru)", _quantized_recurrent),
    (r"dequantize|int_repr", _quantized),
    (r"quantize_per_tensor", _quantizing),
    (r"_native_multi_head_attention|_transformer_encoder_layer_fwd", _fused_attention),
    (r"scaled_dot_product_attention", _attention),
    (r"b?(add)?b?m[mv]", _product),
    (r"bilinear", _bilinear),
    (r"_trilinear", _trilinear),
    (r"empty_permuted", _permuted),
    (r"_linalg_(det|slogdet|solve_ex)", _square),
    (r"einsum", _einsum),
    (r"nll_loss.*|cross_entropy_loss", _class_loss),
    (r"_pack_padded_sequence|_pad_packed_sequence", _packing),
    (r"_?embedding(_bag.*)?", _embedding),
    (r"(linalg_)?(cross|det)", _of_shape(3, 3)),
    (r"pixel_.*|channel_shuffle", lambda c: _of_shape(4, 2 * c.size(1), 6)(c) | {"groups": 2}),
    (r"(unsafe_)?split.*", _split),
    (r"as_strided.*", _strided),
    (r"(select|slice|diagonal)_scatter", _scattered),
    (r"unflatten", _unflatten),
    (r"(_unsafe_)?index(_put)?", _index),
    (r"bincount|one_hot", lambda c: {"first": torch.zeros(c.shape, dtype=torch.int64)}),
]
