// RUN: xdsl-opt %s -p fix-inplace,cse | filecheck %s

// CHECK-LABEL: nn.func @values_merge(%x: !nn.tensor,
// CHECK-NEXT:    %a = nn.op "aten::sin"(%x) : (!nn.tensor) -> !nn.tensor
// CHECK-NEXT:    %v = nn.op "aten::reshape"(%a, %shape)
// CHECK-NEXT:    nn.op "aten::mul.Tensor"(%a, %v) : (!nn.tensor, !nn.tensor) -> !nn.ref
nn.func @values_merge(%x: !nn.ref, %shape: !nn.list<!nn.int>) {
  %a = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  %b = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  %v = nn.op "aten::view"(%b, %shape) : (!nn.ref, !nn.list<!nn.int>) -> !nn.ref
  %y = nn.op "aten::mul"(%a, %v) : (!nn.ref, !nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}

// CHECK-LABEL: nn.func @results_stay_distinct(
// CHECK:         nn.return %a, %b : !nn.ref, !nn.ref
nn.func @results_stay_distinct(%x: !nn.ref) {
  %a = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  %b = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  nn.return %a, %b : !nn.ref, !nn.ref
}

// CHECK-LABEL: nn.func @identity_is_kept(
// CHECK:         nn.op "aten::__is__"(%a, %b) : (!nn.ref, !nn.ref)
nn.func @identity_is_kept(%x: !nn.ref) {
  %a = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  %b = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  %same = nn.op "aten::__is__"(%a, %b) : (!nn.ref, !nn.ref) -> !nn.bool
  nn.return %same : !nn.bool
}

// CHECK-LABEL: nn.func @only_calls_that_matter_are_inlined(
// CHECK-NEXT:    %y = nn.call @fresh(%x)
// CHECK-NEXT:    nn.op "aten::relu"(%y)
// CHECK-NEXT:    nn.return
nn.func @only_calls_that_matter_are_inlined(%x: !nn.ref) {
  %y = nn.call @fresh(%x) : (!nn.ref) -> !nn.ref
  %z = nn.call @writes(%y) : (!nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}
// CHECK-LABEL: nn.func private @fresh(
// CHECK:         nn.op "aten::neg"(
// CHECK-NOT:   @writes
nn.func private @fresh(%x: !nn.ref) {
  %y = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  %z = nn.op "aten::neg_"(%y) : (!nn.ref) -> !nn.ref
  nn.return %z : !nn.ref
}
nn.func private @writes(%x: !nn.ref) {
  %y = nn.op "aten::relu_"(%x) : (!nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}
