// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p fix-inplace | filecheck %s

// CHECK-LABEL: nn.func private @filled(
// CHECK:         nn.op "aten::zeros_like"
nn.func private @filled() {
  %t = nn.constant elided("<Tensor>") : !nn.ref<f32[2]>
  %z = nn.op "aten::zero_"(%t) : (!nn.ref<f32[2]>) -> !nn.ref<f32[2]>
  nn.return %t : !nn.ref<f32[2]>
}
nn.func @once() {
  %a = nn.call @filled() : () -> !nn.ref<f32[2]>
  nn.return %a : !nn.ref<f32[2]>
}

// -----

// Both calls give the same tensor.
// CHECK: error: this writes a constant
nn.func private @filled() {
  %t = nn.constant elided("<Tensor>") : !nn.ref<f32[2]>
  %z = nn.op "aten::zero_"(%t) : (!nn.ref<f32[2]>) -> !nn.ref<f32[2]>
  nn.return %t : !nn.ref<f32[2]>
}
nn.func @twice() {
  %a = nn.call @filled() : () -> !nn.ref<f32[2]>
  %b = nn.call @filled() : () -> !nn.ref<f32[2]>
  nn.return %a, %b : !nn.ref<f32[2]>, !nn.ref<f32[2]>
}

// -----

// The two constants may be one tensor.
// CHECK: error: this writes a constant
nn.func @equal_constants() {
  %a = nn.constant elided("<Tensor>") : !nn.ref<f32[2]>
  %b = nn.constant elided("<Tensor>") : !nn.ref<f32[2]>
  %z = nn.op "aten::zero_"(%a) : (!nn.ref<f32[2]>) -> !nn.ref<f32[2]>
  nn.return %b : !nn.ref<f32[2]>
}
