// RUN: xdsl-opt %s --split-input-file -p 'convert-opset{opset=17}' --verify-diagnostics | filecheck %s

!t = !nn.tensor<f32[2, 3, 4]>

// CHECK-LABEL: nn.func @constant_axes_become_an_attribute(
// CHECK-NOT:     nn.constant
// CHECK:         nn.if
// CHECK-NEXT:      nn.op "onnx::ReduceMean"<17>[axes = [1]](%x)
nn.func @constant_axes_become_an_attribute(%x: !t, %c: !nn.tensor<bool[]>) {
  %axes = nn.constant #nn.weight<i64[1] = [1]>
  %y = nn.if(%c) : (!nn.tensor<bool[]>) -> !nn.tensor {
    %mean = nn.op "onnx::ReduceMean"<21>(%x, %axes) : (!t, !nn.tensor<i64[1]>) -> !nn.tensor
    nn.yield %mean : !nn.tensor
  } else {
    nn.yield %x : !t
  }
  nn.return %y : !nn.tensor
}

// CHECK-LABEL: nn.func @old_softmax_spans_the_last_axes(
// CHECK:         %[[ROWS:.*]] = nn.op "onnx::Flatten"<17>[axis = 1](%x)
// CHECK-NEXT:    nn.op "onnx::Softmax"<17>(%[[ROWS]])
// CHECK:         nn.op "onnx::Reshape"<17>
nn.func @old_softmax_spans_the_last_axes(%x: !t) {
  %y = nn.op "onnx::Softmax"<11>(%x) : (!t) -> !t
  nn.return %y : !t
}

// CHECK-LABEL: nn.func @a_new_operator_is_expanded(
// CHECK:         "onnx::Softplus"<17>
// CHECK-NEXT:    "onnx::Tanh"<17>
// CHECK-NEXT:    "onnx::Mul"<17>
nn.func @a_new_operator_is_expanded(%x: !t) {
  %y = nn.op "onnx::Mish"<18>(%x) : (!t) -> !t
  nn.return %y : !t
}

// CHECK-LABEL: nn.func @a_new_dtype_is_widened(
// CHECK:         "onnx::Cast"<17>[to = 6](%x)
// CHECK-NEXT:    "onnx::ReduceMax"<17>
// CHECK-NEXT:    "onnx::Cast"<17>[to = 9]
nn.func @a_new_dtype_is_widened(%x: !nn.tensor<bool[3]>) {
  %y = nn.op "onnx::ReduceMax"<20>(%x) : (!nn.tensor<bool[3]>) -> !nn.tensor
  nn.return %y : !nn.tensor
}

// -----

!t = !nn.tensor<i64[1]>

// CHECK:      2 things cannot be written in opset 17
// CHECK:      opset 17 cannot express onnx::ReduceMin with a run-time value for axes
// CHECK:      opset 17 cannot express onnx::BitwiseNot
nn.func @refusals_come_together(%x: !t) {
  %y = nn.op "onnx::ReduceMin"<18>(%x, %x) : (!t, !t) -> !t
  %z = nn.op "onnx::BitwiseNot"<18>(%y) : (!t) -> !t
  nn.return %z : !t
}

// -----

// CHECK: only ONNX has opsets: run convert-torch-to-onnx first
nn.func @torchscript(%x: !nn.ref) {
  %y = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}
