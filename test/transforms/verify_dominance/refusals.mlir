// RUN: nn-opt %s --split-input-file --verify-diagnostics -p verify-dominance | filecheck %s

// After the branch that defines it.
// CHECK:      error: the definition of %inner does not dominate this use
// CHECK-NEXT:   nn.return %inner : !nn.int
// CHECK:      note: %inner is defined here
// CHECK-NEXT:   %inner = nn.constant 1 : !nn.int
nn.func @main(%c: !nn.bool) {
  nn.if(%c) : (!nn.bool) -> () {
    %inner = nn.constant 1 : !nn.int
    nn.yield
  } else {
    nn.yield
  }
  nn.return %inner : !nn.int
}

// -----

// In the other branch.
// CHECK:      error: the definition of %sibling does not dominate this use
// CHECK-NEXT:   %m = nn.op "aten::neg"(%sibling)
// CHECK:      note: %sibling is defined here
// CHECK-NEXT:   %sibling = nn.constant 1 : !nn.int
nn.func @main(%c: !nn.bool) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.int {
    %sibling = nn.constant 1 : !nn.int
    nn.yield %sibling : !nn.int
  } else {
    %m = nn.op "aten::neg"(%sibling) : (!nn.int) -> !nn.int
    nn.yield %m : !nn.int
  }
  nn.return %r : !nn.int
}

// -----

// Before its definition.
// CHECK:      error: the definition of %later does not dominate this use
// CHECK-NEXT:   %m = nn.op "aten::neg"(%later)
// CHECK:      note: %later is defined here
// CHECK-NEXT:   %later = nn.constant 1 : !nn.int
nn.func @main() {
  %m = nn.op "aten::neg"(%later) : (!nn.int) -> !nn.int
  %later = nn.constant 1 : !nn.int
  nn.return %m : !nn.int
}

// -----

// Inside the op that defines it.
// CHECK:      error: the definition of %own does not dominate this use
// CHECK-NEXT:   nn.yield %own : !nn.bool
// CHECK:      note: %own is defined here
// CHECK-NEXT:   %own = nn.if(%c)
nn.func @main(%c: !nn.bool) {
  %own = nn.if(%c) : (!nn.bool) -> !nn.bool {
    nn.yield %own : !nn.bool
  } else {
    nn.yield %c : !nn.bool
  }
  nn.return %own : !nn.bool
}
