// RUN: xdsl-opt %s -t textproto --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: !nn.ref is not an ONNX type: run convert-torch-to-onnx on a TorchScript graph
nn.func @torchscript_type(%x: !nn.ref) {
  nn.return
}

// -----
// CHECK: error: aten::neg is not an ONNX operator: run convert-torch-to-onnx
nn.func @torchscript_operator(%x: !nn.tensor<f32[]>) {
  %y = nn.op "aten::neg"(%x) : (!nn.tensor<f32[]>) -> !nn.tensor<f32[]>
  nn.return %y : !nn.tensor<f32[]>
}

// -----
// CHECK: error: the definition of %inner does not dominate this use
!b = !nn.tensor<bool[]>
nn.func @undominated(%c: !b) {
  %r = nn.if(%c) : (!b) -> !b {
    %inner = nn.op "onnx::Not"<18>(%c) : (!b) -> !b
    nn.yield %inner : !b
  } else {
    nn.yield %c : !b
  }
  nn.return %inner : !b
}

// -----
// CHECK: error: cannot write ONNX: functions cannot be recursive: f -> f
nn.func @main() {
  nn.return
}
nn.func private @f() {
  nn.call @f() : () -> ()
  nn.return
}

// -----
// CHECK: error: cannot write ONNX: @main is not a function that a graph can call
nn.func @main() {
  nn.call @main() : () -> ()
  nn.return
}
