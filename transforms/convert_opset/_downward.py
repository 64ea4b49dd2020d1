"""Steps to an earlier form of an operator, which has to make up for what that form lacks."""

from itertools import zip_longest

from ...analysis.facts.contents import Dims
from ...analysis.facts.sizes import LARGEST
from ...dialects import nn
from ._node import ConvertedNode, Replacement, RuleTable, Unconvertible

DOWNWARD = RuleTable()


@DOWNWARD.rule(14, "Relu")
def _relu_of_integers(node: ConvertedNode) -> Replacement:
    x = node.op.operands[0]
    if (dtype := node.facts.dtype_of(x)) and dtype.startswith("i"):
        return node.build("Max", x, node.constant(0, dtype))
    return None


@DOWNWARD.rule(14, "Identity")
@DOWNWARD.rule(16, "Identity")
def _identity_of_a_container(node: ConvertedNode) -> Replacement:
    x = node.op.operands[0]
    return None if node.facts.dtype_of(x) else x


def _zeros_are_copies(node: ConvertedNode) -> bool:
    """Whether each new size that may be 0 is the old size of the same axis."""
    x, shape = node.op.operands
    content = node.facts.content_of(shape)
    if isinstance(content, nn.WeightAttr):
        content = Dims(tuple(content.numpy().ravel().tolist()))
    if type(content) is not Dims:
        return False
    pairs = zip_longest(content.items, (node.facts.shape_of(x) or ())[: len(content.items)])
    return all((type(new) is int and new != 0) or new == old is not None for new, old in pairs)


@DOWNWARD.rule(14, "Reshape")
def _reshape_reads_zero_as_a_copy(node: ConvertedNode) -> None:
    """So the operand, which is empty then, gets a 0 wherever the shape has one."""
    if node.take("allowzero") and not _zeros_are_copies(node):
        x, shape = node.op.operands
        zeros_and_ones = node.build("Min", node.build("Abs", shape), 1)
        node.set_operand(0, node.build("Expand", node.build("Reshape", x, [-1]), zeros_and_ones))


@DOWNWARD.rule(15, "Shape")
def _shape_is_sliced(node: ConvertedNode) -> Replacement:
    start, end = node.take("start"), node.take("end")
    if start or end is not None:
        whole = node.build("Shape", node.op.operands[0])
        return node.build("Slice", whole, [start], [LARGEST if end is None else end])
    return None


@DOWNWARD.rule(16, "RoiAlign")
def _roi_align_has_one_mode(node: ConvertedNode) -> None:
    if (mode := node.take("coordinate_transformation_mode")) != "output_half_pixel":
        raise Unconvertible(f"the mode {mode}")


@DOWNWARD.rule(18, "ScatterElements", "ScatterND")
def _scatter_lacks_extremes(node: ConvertedNode) -> None:
    if (reduction := node.op.attribute("reduction")) in ("min", "max"):
        raise Unconvertible(f"reduction = {reduction!r}")


_OF_ONE_ELEMENT = {
    **dict.fromkeys(("ReduceMax", "ReduceMin", "ReduceMean", "ReduceProd"), "Identity"),
    **{"ReduceLogSumExp": "Identity", "ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceLogSum": "Log"},
}


@DOWNWARD.rule(18, *_OF_ONE_ELEMENT, "ReduceSumSquare")
def _reduction_without_axes(node: ConvertedNode) -> Replacement:
    x, axes = node.op.operands[0], node.operand(1)
    keeps_all = node.take("noop_with_empty_axes")
    if axes is not None and node.facts.shape_of(axes) != (0,):
        return None
    if not keeps_all:
        return node.set_operand(1, None)
    name = _OF_ONE_ELEMENT.get(node.op.kind.removeprefix("onnx::"))
    return node.build(name, x) if name else node.build("Mul", x, x)


@DOWNWARD.rule(18, "Split")
def _split_states_its_sizes(node: ConvertedNode) -> None:
    """The last part may be shorter, which the old form has to be told."""
    if (count := node.take("num_outputs")) is None:
        return
    x, axis = node.op.operands[0], node.op.attribute("axis")
    shape = node.facts.shape_of(x)
    known = shape[int(axis)] if shape else None
    if type(known) is int and known % count == 0:
        return
    size = node.size(x, axis)
    part = node.build("Div", node.build("Add", size, count - 1), count)
    left = node.build("Sub", size, node.build("Mul", part, list(range(count))))
    node.set_operand(1, node.build("Min", left, part))


def _places_among(node: ConvertedNode, axes: list[int], absent: int) -> list[int]:
    """For each axis of the first operand, its position in `axes`."""
    rank = node.rank(node.op.operands[0])
    places = {axis % rank: place for place, axis in enumerate(axes)}
    return [places.get(axis, absent) for axis in range(rank)]


@DOWNWARD.rule(18, "Pad")
def _pad_names_all_axes(node: ConvertedNode) -> None:
    if (operand := node.operand(3)) is None:
        return
    axes = node.known(operand, "axes")
    before = _places_among(node, axes, -1)
    after = [place if place < 0 else place + len(axes) for place in before]
    with_zero = node.build("Concat", node.op.operands[1], [0], axis=0)
    node.set_operand(1, node.build("Gather", with_zero, before + after))
    node.set_operand(3, None)


@DOWNWARD.rule(19, "Pad")
def _wrapping_is_a_gather(node: ConvertedNode) -> Replacement:
    if node.op.attribute("mode") != "wrap":
        return None
    x, pads, named = node.op.operands[0], node.known(node.op.operands[1], "pads"), node.operand(3)
    if min(pads, default=0) < 0:
        raise Unconvertible("negative pads that wrap")
    axes = range(len(pads) // 2) if named is None else node.known(named, "axes")
    for axis, before, after in zip(axes, pads, pads[len(pads) // 2 :]):
        if before or after:
            size = node.size(x, axis)
            positions = node.build("Range", -before, node.build("Add", size, after), 1)
            x = node.build("Gather", x, node.build("Mod", positions, size), axis=axis)
    return x


@DOWNWARD.rule(18, "Resize")
def _resize_names_all_axes(node: ConvertedNode) -> None:
    if node.op.attribute("mode") == "nearest":
        node.take("antialias")
    if (axes := node.take("axes")) is None:
        return
    if node.op.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unconvertible("a region of only some axes")
    places = _places_among(node, axes, -1)
    if (sizes := node.operand(3)) is not None:
        both = node.build("Concat", sizes, node.build("Shape", node.op.operands[0]), axis=0)
        picks = [len(axes) + axis if place < 0 else place for axis, place in enumerate(places)]
        node.set_operand(3, node.build("Gather", both, picks))
    else:
        with_one = node.build("Concat", node.op.operands[2], node.constant([1], "f32"), axis=0)
        node.set_operand(2, node.build("Gather", with_one, places))


@DOWNWARD.rule(19, "Resize")
def _resize_lacks_a_mode(node: ConvertedNode) -> None:
    if (mode := node.op.attribute("coordinate_transformation_mode")) == "half_pixel_symmetric":
        raise Unconvertible(f"the mode {mode}")


@DOWNWARD.rule(20, "DFT")
def _dft_states_its_axis(node: ConvertedNode) -> None:
    operand = node.operand(2)
    axis = -2 if operand is None else node.known(operand, "axis")
    node.set_operand(2, None)
    node.set(axis=axis)


@DOWNWARD.rule(20, "GridSample")
def _grid_is_flat(node: ConvertedNode) -> None:
    if (rank := node.rank(node.op.operands[0])) != 4:
        raise Unconvertible(f"{rank - 2} spatial axes")
    mode = node.op.attribute("mode")
    node.set(mode=mode if mode == "nearest" else f"bi{mode}")


@DOWNWARD.rule(22, "MaxPool", "AveragePool")
def _last_window_has_data(node: ConvertedNode) -> None:
    """The old forms do not say that a window which starts in the padding is dropped."""
    op = node.op
    kernel = op.attribute("kernel_shape")
    strides, dilations = (
        op.attribute(key) or [1] * len(kernel) for key in ("strides", "dilations")
    )
    ends = (op.attribute("pads") or [0] * 2 * len(kernel))[len(kernel) :]
    for size, stride, dilation, end in zip(kernel, strides, dilations, ends):
        if op.attribute("ceil_mode") and stride + end > dilation * (size - 1) + 1:
            raise Unconvertible("a last window that may start in the padding")


@DOWNWARD.rule(28, "Mod")
def _floats_need_fmod(node: ConvertedNode) -> None:
    if not node.op.attribute("fmod") and "f" in node.dtype(node.op.operands[0]):
        raise Unconvertible("floats and fmod = 0")
