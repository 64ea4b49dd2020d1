// RUN: nn-opt %s -p apply-pdl --verify-each | filecheck %s
// RUN: nn-opt %s -p convert-pdl-to-pdl-interp,apply-pdl-interp --verify-each | filecheck %s

// CHECK-LABEL: nn.func @old(
// CHECK:         nn.op "onnx::Mul"<13>(%x, %x)
nn.func @old(%x: !nn.tensor) {
  %y = nn.op "onnx::Relu"<13>(%x) : (!nn.tensor) -> !nn.tensor
  nn.return %y
}

// CHECK-LABEL: nn.func @new(
// CHECK:         nn.op "onnx::Mul"<21>(%x, %x)
// CHECK-NEXT:    nn.op "onnx::Neg"<21>
nn.func @new(%x: !nn.tensor) {
  %y = nn.op "onnx::Relu"<21>(%x) : (!nn.tensor) -> !nn.tensor
  %z = nn.op "onnx::Neg"<21>(%y) : (!nn.tensor) -> !nn.tensor
  nn.return %z
}

// CHECK-LABEL: nn.func @overloads(
// CHECK:         nn.op "aten::mul.Tensor"(%x, %x)
// CHECK-NEXT:    nn.op "aten::mul.int"(%n, %n)
nn.func @overloads(%x: !nn.tensor, %n: !nn.int) {
  %y = nn.op "aten::neg"(%x) : (!nn.tensor) -> !nn.tensor
  %m = nn.op "aten::neg"(%n) : (!nn.int) -> !nn.int
  nn.return %y, %m
}

pdl.pattern : benefit(1) {
  %t = pdl.type
  %x = pdl.operand
  %from = pdl.attribute = #nn.kind<"onnx::Relu">
  %root = pdl.operation "nn.op" (%x : !pdl.value) {"operator" = %from} -> (%t : !pdl.type)
  pdl.rewrite %root {
    %to = pdl.attribute = #nn.kind<"onnx::Mul">
    %new = pdl.operation "nn.op" (%x, %x : !pdl.value, !pdl.value) {"operator" = %to} -> (%t : !pdl.type)
    pdl.replace %root with %new
  }
}

pdl.pattern : benefit(1) {
  %t = pdl.type
  %x = pdl.operand
  %from = pdl.attribute = #nn.kind<"aten::neg">
  %root = pdl.operation "nn.op" (%x : !pdl.value) {"operator" = %from} -> (%t : !pdl.type)
  pdl.rewrite %root {
    %to = pdl.attribute = #nn.kind<"aten::mul">
    %new = pdl.operation "nn.op" (%x, %x : !pdl.value, !pdl.value) {"operator" = %to} -> (%t : !pdl.type)
    pdl.replace %root with %new
  }
}
