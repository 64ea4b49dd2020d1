// RUN: not nn-opt %s -p nn-simplify 2>&1 | filecheck %s
// RUN: not nn-opt %s -p 'nn-simplify{fold-limit=-1}' 2>&1 | filecheck %s --check-prefix LIMIT
// RUN: not nn-opt %s -p 'nn-simplify{skip=folding}' 2>&1 | filecheck %s --check-prefix NAME

// LIMIT: error: fold-limit cannot be negative
// NAME:  error: there is no pattern 'folding'; the patterns are: cse, dce,

// CHECK:      error: the definition of %later does not dominate this use
// CHECK-NEXT:   %m = nn.op "aten::neg"(%later)
// CHECK:      note: %later is defined here
// CHECK-NEXT:   %later = nn.constant 1
nn.func @main() {
  %m = nn.op "aten::neg"(%later) : (!nn.int) -> !nn.int
  %later = nn.constant 1 : !nn.int
  nn.return %m : !nn.int
}
