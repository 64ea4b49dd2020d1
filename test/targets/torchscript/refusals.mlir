// RUN: nn-opt %s -t torchscript --split-input-file --verify-diagnostics | filecheck %s

// CHECK:      error: an ONNX model cannot be written as TorchScript: onnx::Relu is an ONNX operator
// CHECK-NEXT: %y = nn.op "onnx::Relu"<18>(%x) : (!nn.tensor) -> !nn.tensor
nn.func @f(%x: !nn.tensor) {
  %y = nn.op "onnx::Relu"<18>(%x) : (!nn.tensor) -> !nn.tensor
  nn.return
}

// -----
// CHECK:      error: an ONNX model cannot be written as TorchScript
// CHECK-NEXT: nn.func @f(%s: !nn.sequence<!nn.tensor>) {
nn.func @f(%s: !nn.sequence<!nn.tensor>) {
  nn.return
}

// -----
// CHECK:      error: an ONNX model cannot be written as TorchScript: a prim::Loop
// CHECK-NEXT: %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
      do(%i: !nn.int, %go: !nn.bool, %a: !nn.ref) {
    nn.yield %go, %a : !nn.bool, !nn.ref
  }
  nn.return
}

// -----
// CHECK:      error: the definition of %z does not dominate this use
// CHECK-NEXT: %y = nn.op "aten::relu"(%z) : (!nn.ref) -> !nn.ref
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %y = nn.op "aten::relu"(%z) : (!nn.ref) -> !nn.ref
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  nn.return
}

// -----
// CHECK:      error: an operator must be named like aten::relu
// CHECK-NEXT: nn.op "a::b(%x)\0A = c::d"() : () -> ()
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  nn.op "a::b(%x)\0A = c::d"() : () -> ()
  nn.return
}

// -----
// CHECK:      error: graph text has no form for a bytes literal
// CHECK-NEXT: nn.op "my::op"[k = bytes("00")]() : () -> ()
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  nn.op "my::op"[k = bytes("00")]() : () -> ()
  nn.return
}

// -----
// CHECK:      error: graph text has no form for test.op
// CHECK-NEXT: nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  "test.op"() : () -> ()
  nn.return
}
