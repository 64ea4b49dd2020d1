"""Rules for torchvision's operators."""

from ..arguments import Call, Shape, size, unknown
from ._registry import always, index, rule, same


@rule("torchvision::nms", index)
def kept_boxes(call: Call) -> Shape:
    return (None,)


@rule("torchvision::roi_align")
@rule("torchvision::roi_pool", same, always("i32"))
def regions(call: Call) -> Shape:
    images, rois = call[0].shape or unknown(4), call[1].shape or unknown(2)
    return rois[0], images[1], size(call["pooled_height"]), size(call["pooled_width"])


@rule("torchvision::deform_conv2d")
def deformed(call: Call) -> Shape:
    images, weight, offset = (call[position].shape or unknown(4) for position in range(3))
    return images[0], weight[0], *offset[2:]
