// RUN: nn-opt %s --split-input-file --verify-diagnostics -t torch-mlir | filecheck %s

// CHECK: {torch.onnx.alpha = 0xFF800000 : f32, "torch.onnx.odd key" = "a\22\5C\0A\C3\A9"}
!t = !nn.tensor<f32[]>
nn.func @main(%x: !t) {
  %y = nn.op "my::Op"<1>[alpha = -inf, "odd key" = "a\"\\\n\C3\A9"](%x) : (!t) -> !t
  nn.return %y : !t
}

// -----
// CHECK: error: cannot write torch-mlir: aten::relu is not ONNX: run convert-torch-to-onnx first
nn.func @main(%x: !nn.ref) {
  %y = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}

// -----
// CHECK: error: the definition of %y does not dominate this use
!t = !nn.tensor<f32[]>
nn.func @main(%x: !t) {
  %z = nn.op "onnx::Neg"<18>(%y) : (!t) -> !t
  %y = nn.op "onnx::Neg"<18>(%x) : (!t) -> !t
  nn.return %z : !t
}
