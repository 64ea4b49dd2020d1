// RUN: nn-opt %s -p nn-simplify | filecheck %s

// The caller takes a view of the result, which fails unless the clone has made it contiguous.
// CHECK-LABEL: nn.func private @callee(
// CHECK:         "aten::clone"
nn.func private @callee(%x: !nn.ref) {
  %contiguous = nn.constant 0 : !nn.int
  %copy = nn.op "aten::clone"(%x, %contiguous) : (!nn.ref, !nn.int) -> !nn.ref
  %y = nn.op "aten::relu"(%copy) : (!nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}

nn.func @main(%x: !nn.ref) {
  %y = nn.call @callee(%x) : (!nn.ref) -> !nn.ref
  %flat = nn.constant [-1] : !nn.list<!nn.int>
  %view = nn.op "aten::view"(%y, %flat) : (!nn.ref, !nn.list<!nn.int>) -> !nn.ref
  nn.return %view : !nn.ref
}
