"""torchvision's operators give its results in onnxruntime.

Plain definitions stand in for its kernels. `pytest -p torchvision` uses the real ones instead.
"""

import itertools
import math

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from support import inferred_types  # noqa: E402
from support.exports import export, judge  # noqa: E402
from xdsl_nn.dialects.diagnostics import PassDiagnostic  # noqa: E402


def nms(boxes, scores, threshold):
    def overlap(a, b):
        shared = (torch.minimum(a[2:], b[2:]) - torch.maximum(a[:2], b[:2])).clamp(min=0).prod()
        return float(shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared))

    kept = []
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not any(overlap(boxes[other], boxes[index]) > threshold for other in kept):
            kept.append(index)
    return torch.tensor(kept, dtype=torch.int64)


def sample(image, y, x):
    """Bilinear, with zeros around the image."""
    total = image.new_zeros(len(image))
    for row, column in itertools.product(
        *(range(math.floor(v), math.floor(v) + 2) for v in (y, x))
    ):
        if 0 <= row < image.size(1) and 0 <= column < image.size(2):
            total += image[:, row, column] * (1 - abs(y - row)) * (1 - abs(x - column))
    return total


def roi_align(x, rois, scale, height, width, ratio, aligned):
    def places(start, end, count, index, limit):
        length = (end - start) * scale if aligned else max((end - start) * scale, 1)
        samples = ratio if ratio > 0 else math.ceil(length / count)
        within = (index + (i + 0.5) / samples for i in range(samples))
        found = (start * scale - aligned / 2 + each * length / count for each in within)
        return [min(max(v, 0), limit - 1) if -1 <= v <= limit else v for v in found]

    result = x.new_zeros(len(rois), x.size(1), height, width)
    for k, (image, left, top, right, bottom) in enumerate(rois.tolist()):
        for i, j in itertools.product(range(height), range(width)):
            rows = places(top, bottom, height, i, x.size(2))
            columns = places(left, right, width, j, x.size(3))
            for place in itertools.product(rows, columns):
                result[k, :, i, j] += sample(x[int(image)], *place) / (len(rows) * len(columns))
    return result


def roi_pool(x, rois, scale, height, width):
    def cell(start, end, count, index):
        start, end = (int(v * scale + math.copysign(0.5, v)) for v in (start, end))
        step = max(end - start + 1, 1) / count
        ends = math.floor(index * step), math.ceil((index + 1) * step)
        return slice(*(max(start + each, 0) for each in ends))

    result = x.new_zeros(len(rois), x.size(1), height, width)
    for k, (image, left, top, right, bottom) in enumerate(rois.tolist()):
        for i, j in itertools.product(range(height), range(width)):
            part = x[int(image), :, cell(top, bottom, height, i), cell(left, right, width, j)]
            result[k, :, i, j] = part.amax((1, 2)) if part.numel() else 0
    return result, torch.zeros_like(result, dtype=torch.int32)


def deform_conv2d(x, weight, offset, mask, bias, *settings):
    stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, parts, use_mask = settings
    shifts = offset.unflatten(1, (parts, *weight.shape[2:], 2)).movedim(4, -1)
    samples = x.new_zeros(*shifts.shape[:-1], x.size(1) // parts)
    for place in itertools.product(*map(range, shifts.shape[:-1])):
        (image, part, i, j, row, column), (down, across) = place, shifts[place].tolist()
        down += row * stride_h - pad_h + i * dilation_h
        across += column * stride_w - pad_w + j * dilation_w
        samples[place] = sample(x[image].chunk(parts)[part], down, across)
    if use_mask:
        samples *= mask.reshape(*shifts.shape[:-1], 1)
    samples = samples.movedim(-1, 2).flatten(1, 2).unflatten(1, (groups, weight.size(1)))
    products = torch.einsum("ngcijyx,gfcij->ngfyx", samples, weight.unflatten(0, (groups, -1)))
    return products.flatten(1, 2) + bias[:, None, None]


REGIONS = (
    "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
)
SCHEMAS = {
    nms: "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    roi_align: f"({REGIONS}, int sampling_ratio, bool aligned) -> Tensor",
    roi_pool: f"({REGIONS}) -> (Tensor, Tensor)",
    deform_conv2d: (
        "(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, "
        "SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, "
        "SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor"
    ),
}
LIBRARY = torch.library.Library("torchvision", "FRAGMENT")
if not hasattr(torch.ops.torchvision, "nms"):
    for kernel, schema in SCHEMAS.items():
        LIBRARY.impl(LIBRARY.define(kernel.__name__ + schema), kernel, "CPU")


@pytest.fixture
def exported(tmp_path):
    torch.manual_seed(0)

    def through_a_file(function, examples):
        function.save(str(tmp_path / "model.pt"))
        return export(tmp_path / "model.pt", examples)

    return through_a_file


@pytest.fixture
def check(exported):
    def compare(parameters, call, examples):
        source = f"def forward({parameters}):\n    return torch.ops.torchvision.{call}\n"
        function = torch.jit.CompilationUnit(source).forward
        judge(exported(function, examples), function, examples)
        inferred = inferred_types.compare(function, examples[-1])
        assert inferred.compared and not inferred.faults

    return compare


def boxes(count):
    corner = torch.rand(count, 2) * 10 - 2
    return torch.cat([corner, corner + torch.rand(count, 2) * 8], 1)


ODD_BOXES = torch.tensor(
    [
        [1.0, 1, 5, 5],
        [5, 5, 1, 1],  # Inside out.
        [5, 1, 1, 5],
        [2, 2, 2, 2],  # Empty.
        [2, 2, 2, 2],
        [3, 3, 3.2, 3.1],
        [-9, -9, -5, -5],  # Outside the image.
        [-3, -3, 30, 30],
    ]
)


@pytest.mark.parametrize("threshold", [0.0, 0.1, 0.25, 0.3, 0.5, 1.0, 2.0])
@pytest.mark.parametrize("is_constant", [True, False])
def test_nms(threshold, is_constant, check):
    strips = torch.tensor([[0.0, 0, 1, length] for length in (20, 2, 5, 6, 10, 20)])
    examples = [(boxes(count), torch.randn(count)) for count in (0, 1, 12)]
    examples += [(ODD_BOXES, torch.ones(8)), (strips, -torch.arange(6.0))]
    examples = [(*example, threshold) for example in examples]
    check("b, s, t: float", f"nms(b, s, {threshold if is_constant else 't'})", examples)


def test_nms_ranks_scores_that_are_not_finite(check):
    scores = torch.tensor([1, math.nan, -math.inf, 3, math.inf, math.nan, 2, 0])
    check("b, s", "nms(b, s, 0.9)", [(boxes(8), scores)])


def regions(dtype):
    def example(size, corners):
        images = torch.arange(len(corners))[:, None] % 2
        return torch.randn(2, 3, *size).to(dtype), torch.cat([images, corners], 1).to(dtype), 0.5

    return [example((7, 9), boxes(4)), example((6, 5), ODD_BOXES), example((3, 3), boxes(0))]


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize(
    ("scale", "ratio", "dtype"),
    [(1.0, 2, torch.float32), (0.5, -1, torch.float64), ("s", 0, torch.float32)],
)
def test_roi_align(scale, ratio, dtype, aligned, check):
    check("x, r, s: float", f"roi_align(x, r, {scale}, 2, 3, {ratio}, {aligned})", regions(dtype))


@pytest.mark.parametrize("scale", [1.0, 0.5, "s"])
def test_roi_pool(scale, check):
    check("x, r, s: float", f"roi_pool(x, r, {scale}, 2, 4)[0]", regions(torch.float32))


@pytest.mark.parametrize(("groups", "parts", "use_mask"), [(1, 1, False), (2, 4, True)])
def test_deform_conv2d(groups, parts, use_mask, check):
    def example(batch, height, width):
        size = (height - 1) // 2 + 1, width - 2
        offset = torch.randn(batch, parts * 12, *size) * 2
        mask = torch.rand(batch, parts * 6, *size) if use_mask else torch.zeros(batch, 1)
        x, weight = torch.randn(batch, 4, height, width), torch.randn(6, 4 // groups, 3, 2)
        return x, weight, offset, mask, torch.randn(6)

    settings = f"2, 1, 1, 0, 1, 2, x.size(1) // w.size(1), o.size(1) // 12, {use_mask}"
    examples = [example(2, 4, 4), example(1, 1, 5), example(0, 3, 3)]
    check("x, w, o, m, b", f"deform_conv2d(x, w, o, m, b, {settings})", examples)


def detect(features, corners, scores, least: float):
    """Each step of a two-stage detector, on as few as no boxes."""
    kept = torch.where(scores > least)[0]
    kept = kept[scores[kept].topk(min(kept.size(0), 6))[1]]
    kept = kept[torch.ops.torchvision.nms(corners[kept], scores[kept], 0.2)[:3]]
    rois = torch.cat([torch.zeros_like(corners[kept, :1]), corners[kept]], 1)
    pooled = torch.ops.torchvision.roi_align(features, rois, 0.5, 2, 2, 2, False)
    return {"boxes": corners[kept], "classes": pooled.flatten(1).softmax(-1)}


def test_a_detector_may_find_nothing(exported):
    examples = [(torch.randn(1, 2, n, 6), boxes(n), torch.rand(n), 0.3) for n in (4, 12)]
    examples.append((*examples[0][:3], 1.0))
    judge(exported(torch.jit.script(detect), examples), detect, examples)


def test_a_negative_threshold_is_refused(check):
    with pytest.raises(PassDiagnostic, match="`iou_threshold` that is not negative"):
        check("b, s", "nms(b, s, -0.5)", [(boxes(2), torch.rand(2))])


def test_the_places_of_pooled_maxima_are_refused(check):
    with pytest.raises(PassDiagnostic, match="the places of the maxima"):
        check("x, r, s: float", "roi_pool(x, r, s, 2, 2)", regions(torch.float32))
