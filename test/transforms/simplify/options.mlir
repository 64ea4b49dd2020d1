// RUN: xdsl-opt %s -p 'nn-simplify{only=cse,dce}' | filecheck %s --check-prefix ONLY
// RUN: xdsl-opt %s -p 'nn-simplify{skip=cse}' | filecheck %s --check-prefix SKIP
// RUN: xdsl-opt %s -p 'nn-simplify{input-types="x:f32[n,3]"}' | filecheck %s --check-prefix TYPED
// RUN: xdsl-opt %s -p canonicalize | filecheck %s --check-prefix STOCK
// RUN: not nn-opt %s -p 'nn-simplify{only=folding}' 2>&1 | filecheck %s --check-prefix NAME
// RUN: not nn-opt %s -p 'nn-optimize{input-types="y:f32"}' 2>&1 | filecheck %s --check-prefix INPUT

// ONLY:       %a = nn.op "aten::dim"
// ONLY-NOT:   "aten::dim"
// ONLY:       nn.if
// SKIP:       %a = nn.op "aten::dim"
// SKIP-NEXT:  %b = nn.op "aten::dim"
// SKIP-NOT:   nn.if
// TYPED:      nn.func @main(%x: !nn.ref<f32["n", 3]>)
// TYPED-NEXT:   nn.constant 4 : !nn.int
// TYPED-NEXT:   nn.return
// STOCK:      %b = nn.op "aten::dim"
// STOCK-NEXT: %[[SUM:.*]] = nn.op "aten::add.int"(%a, %b)
// STOCK-NEXT: nn.return %[[SUM]] :
// NAME:       error: there is no pattern 'folding'; the patterns are: cse, dce,
// INPUT:      error: there is no input 'y'; the inputs are: x
nn.func @main(%x: !nn.ref) {
  %a = nn.op "aten::dim"(%x) : (!nn.ref) -> !nn.int
  %b = nn.op "aten::dim"(%x) : (!nn.ref) -> !nn.int
  %no = nn.constant false : !nn.bool
  %yes = nn.op "aten::__not__"(%no) : (!nn.bool) -> !nn.bool
  %r = nn.if(%yes) : (!nn.bool) -> !nn.int {
    %sum = nn.op "aten::add"(%a, %b) : (!nn.int, !nn.int) -> !nn.int
    nn.yield %sum : !nn.int
  } else {
    nn.yield %a : !nn.int
  }
  nn.return %r : !nn.int
}
