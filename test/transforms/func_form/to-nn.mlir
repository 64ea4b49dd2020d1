// RUN: nn-opt %s -p convert-func-to-nn --split-input-file --verify-diagnostics --verify-each | filecheck %s

// CHECK-LABEL: nn.func @main(
// CHECK-NEXT:    %early = nn.call @helper(%x)
// CHECK-NEXT:    %late = nn.op "aten::sin"(%early)
// CHECK-NEXT:    func.call @outside()
// CHECK:       nn.func private @helper(
// CHECK:       func.func private @outside()
func.func @main(%x: !nn.ref) -> !nn.ref {
  %late = nn.op "aten::sin"(%early) : (!nn.ref) -> !nn.ref
  %early = func.call @helper(%x) : (!nn.ref) -> !nn.ref
  func.call @outside() : () -> ()
  func.return %late : !nn.ref
}
func.func private @helper(%x: !nn.ref) -> !nn.ref {
  %y = nn.op "aten::cos"(%x) : (!nn.ref) -> !nn.ref
  func.return %y : !nn.ref
}
func.func private @outside()

// -----
// CHECK: error: this op depends on its own result
func.func @main() -> !nn.ref {
  %y = nn.op "aten::sin"(%y) : (!nn.ref) -> !nn.ref
  func.return %y : !nn.ref
}

// -----
// CHECK: error: the function is still an e-graph: run eqsat-add-costs{default=1} and eqsat-extract first
func.func @main() -> !nn.int {
  %one = nn.constant 1
  %class = equivalence.class %one : !nn.int
  func.return %class : !nn.int
}

// -----
// CHECK: error: @gone is not a region of this op
func.func @main() {
  %c = nn.constant true
  %0 = "nn_flat.sealed"(%c) <{op = "nn.if", held = {}, bodies = [@gone], counts = [#builtin.int<1>, #builtin.int<0>]}> : (!nn.bool) -> tuple<>
  func.return
}
