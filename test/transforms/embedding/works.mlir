// RUN: nn-opt %s -p canonicalize-outputs | filecheck %s

// CHECK: nn.yield %b, %a
// CHECK: nn.yield %a, %b
func.func @main(%c: !nn.bool, %a: !nn.int, %b: !nn.int) -> (!nn.int, !nn.int) {
  %p, %q = nn.if(%c) : (!nn.bool) -> (!nn.int, !nn.int) {
    nn.yield %a, %b : !nn.int, !nn.int
  } else {
    nn.yield %b, %a : !nn.int, !nn.int
  }
  func.return %q, %p : !nn.int, !nn.int
}
