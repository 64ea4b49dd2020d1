"""Steps to a later form of an operator that change what it means, or rename its arguments."""

from ._node import ConvertedNode, Replacement, RuleTable, Unconvertible

UPWARD = RuleTable()


@UPWARD.rule(9, "Scan", "MeanVarianceNormalization")
def _unrelated_form(node: ConvertedNode) -> None:
    raise Unconvertible("its form of before opset 9")


@UPWARD.rule(10, "TopK")
def _k_as_a_vector(node: ConvertedNode) -> None:
    node.set_operand(1, node.constant([node.take("k")]))


@UPWARD.rule(10, "Dropout")
def _mask_becomes_bool(node: ConvertedNode) -> None:
    if any(mask.first_use for mask in node.op.results[1:]):
        raise Unconvertible("a mask of floats")


def _asymmetric_resize(node: ConvertedNode, nearest_mode: str) -> Replacement:
    x, scales = node.op.operands
    return node.build(
        "Resize",
        x,
        scales=scales,
        mode=node.op.attribute("mode").replace("bilinear", "linear"),
        coordinate_transformation_mode="asymmetric",
        nearest_mode=nearest_mode,
    )


@UPWARD.rule(10, "Upsample")
def _upsample_as_resize(node: ConvertedNode) -> Replacement:
    return _asymmetric_resize(node, "floor")


@UPWARD.rule(11, "Resize")
def _resize_states_its_rounding(node: ConvertedNode) -> Replacement:
    """The old form rounds down along an axis that grows, and up along one that shrinks."""
    is_nearest = node.op.attribute("mode") == "nearest"
    if len(node.facts.shape_of(node.op.operands[1]) or (0,)) != 1:
        raise Unconvertible("scales that are no vector")
    scales = node.known(node.op.operands[1], "scales") if is_nearest else [1]
    if min(scales) < 1 < max(scales):
        raise Unconvertible("axes that grow and axes that shrink")
    return _asymmetric_resize(node, "ceil" if min(scales) < 1 else "floor")


@UPWARD.rule(13, "Resize")
def _resize_omits_what_is_unused(node: ConvertedNode) -> None:
    mode = node.op.attribute("coordinate_transformation_mode")
    if mode == "tf_half_pixel_for_nn":
        raise Unconvertible(f"the mode {mode}")
    if mode != "tf_crop_and_resize":
        node.set_operand(1, None)
    if (sizes := node.operand(3)) is not None:
        node.set_operand(3 if node.facts.shape_of(sizes) == (0,) else 2, None)


@UPWARD.rule(11, "Pad")
def _pad_value_is_renamed(node: ConvertedNode) -> None:
    if value := node.take("value"):
        node.set(constant_value=value)


@UPWARD.rule(11, "Scatter")
def _scatter_is_renamed(node: ConvertedNode) -> Replacement:
    return node.build("ScatterElements", *node.op.operands, axis=node.op.attribute("axis"))


@UPWARD.rule(13, "Softmax", "LogSoftmax", "Hardmax")
def _softmax_takes_one_axis(node: ConvertedNode) -> Replacement:
    """The old form works on all the axes from `axis` on."""
    x, axis = node.op.operands[0], node.op.attribute("axis")
    shape = node.facts.shape_of(x)
    if axis == -1 or (shape is not None and axis == len(shape) - 1):
        return node.set(axis=-1)
    rows = node.build(node.op.kind.removeprefix("onnx::"), node.build("Flatten", x, axis=axis))
    return node.build("Reshape", rows, node.build("Shape", x), allowzero=1)


@UPWARD.rule(14, "BatchNormalization")
def _batch_norm_states_its_mode(node: ConvertedNode) -> None:
    if len(node.op.results) > 1:
        raise Unconvertible("the results of training")


@UPWARD.rule(16, "RoiAlign")
def _roi_align_keeps_its_pixels(node: ConvertedNode) -> None:
    node.set(coordinate_transformation_mode="output_half_pixel")


@UPWARD.rule(18, "Split")
def _split_counts_its_results(node: ConvertedNode) -> None:
    if node.operand(1) is None:
        node.set(num_outputs=len(node.op.results))


@UPWARD.rule(20, "DFT")
def _dft_keeps_its_default_axis(node: ConvertedNode) -> None:
    node.set(axis=node.op.attribute("axis"))


@UPWARD.rule(20, "GridSample")
def _grid_modes_are_renamed(node: ConvertedNode) -> None:
    node.set(mode=node.op.attribute("mode").removeprefix("bi"))
