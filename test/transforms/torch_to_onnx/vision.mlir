// RUN: nn-opt %s -p convert-torch-to-onnx | filecheck %s

// The threshold stays a constant, as runtimes want it, and is rounded down to float32.
// CHECK-LABEL: nn.func @main(
// CHECK:         %[[LIMIT:.*]] = nn.initializer "" = #nn.weight<f32[1] = [0.2999999{{[0-9]*}}]>
// CHECK:         "onnx::NonMaxSuppression"<21>({{.*}}, %[[LIMIT]]) :
// CHECK:         nn.return {{.*}} : !nn.tensor<i64[?]>
nn.func @suppress(%boxes: !nn.ref<f32[?, 4]>, %scores: !nn.ref<f32[?]>) {
  %limit = nn.constant 0.3 : !nn.float
  %kept = nn.op "torchvision::nms"
      schema "torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
      (%boxes, %scores, %limit) : (!nn.ref<f32[?, 4]>, !nn.ref<f32[?]>, !nn.float) -> !nn.ref
  nn.return %kept : !nn.ref
}
