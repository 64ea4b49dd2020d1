// RUN: nn-opt %s -p nn-optimize --stats 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix STEPS < %t

// A callee is simplified before it is copied. Each copy still gains from what its call knows.
// STEPS: simplify-callees
// STEPS: inline-calls
// CHECK-LABEL: nn.func @main(
// CHECK-NEXT:    %[[FIRST:.*]] = nn.op "aten::relu"(%x)
// CHECK-NEXT:    %[[SECOND:.*]] = nn.op "aten::neg"(%[[FIRST]])
// CHECK-NEXT:    nn.return %[[SECOND]] :
// CHECK-NOT:   nn.func
nn.func @main(%x: !nn.ref) {
  %yes = nn.constant true : !nn.bool
  %no = nn.constant false : !nn.bool
  %first = nn.call @layer(%x, %yes) : (!nn.ref, !nn.bool) -> !nn.ref
  %second = nn.call @layer(%first, %no) : (!nn.ref, !nn.bool) -> !nn.ref
  nn.return %second : !nn.ref
}

nn.func private @layer(%x: !nn.ref, %rectifies: !nn.bool) {
  %unused = nn.op "aten::cos"(%x) : (!nn.ref) -> !nn.ref
  %y = nn.if(%rectifies) : (!nn.bool) -> !nn.ref {
    %a = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
    nn.yield %a : !nn.ref
  } else {
    %b = nn.op "aten::neg"(%x) : (!nn.ref) -> !nn.ref
    nn.yield %b : !nn.ref
  }
  nn.return %y : !nn.ref
}
