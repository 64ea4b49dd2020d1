// RUN: xdsl-opt %s -p cse,dce | filecheck %s

// CHECK-LABEL: @values_are_merged_and_erased(
// CHECK-NEXT:    %a = nn.op "aten::relu"(%x)
// CHECK-NEXT:    nn.return %a, %a
nn.func @values_are_merged_and_erased(%x: !nn.tensor) {
  %a = nn.op "aten::relu"(%x) : (!nn.tensor) -> !nn.tensor
  %b = nn.op "aten::relu"(%x) : (!nn.tensor) -> !nn.tensor
  %dead = nn.op "onnx::Neg"<18>(%x) : (!nn.tensor) -> !nn.tensor
  nn.return %a, %b : !nn.tensor, !nn.tensor
}

// CHECK-LABEL: @references_are_erased_but_not_merged(
// CHECK-NEXT:    %a = nn.op "aten::relu"(%x)
// CHECK-NEXT:    %b = nn.op "aten::relu"(%x)
// CHECK-NEXT:    nn.return %a, %b
nn.func @references_are_erased_but_not_merged(%x: !nn.ref) {
  %a = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %b = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %dead = nn.op "aten::neg"(%x) : (!nn.ref) -> !nn.ref
  nn.return %a, %b : !nn.ref, !nn.ref
}

// CHECK-LABEL: @reads_are_not_merged_across_a_write(
// CHECK:         nn.op "aten::t_"
// CHECK:         nn.return %a, %a, %c
nn.func @reads_are_not_merged_across_a_write(%x: !nn.ref, %d: !nn.int) {
  %a = nn.op "aten::size"(%x, %d) : (!nn.ref, !nn.int) -> !nn.int
  %b = nn.op "aten::size"(%x, %d) : (!nn.ref, !nn.int) -> !nn.int
  %w = nn.op "aten::t_"(%x) : (!nn.ref) -> !nn.ref
  %c = nn.op "aten::size"(%x, %d) : (!nn.ref, !nn.int) -> !nn.int
  nn.return %a, %b, %c : !nn.int, !nn.int, !nn.int
}

// CHECK-LABEL: @effects_stay(
// CHECK-NEXT:    "onnx::RandomNormalLike"
// CHECK-NEXT:    "onnx::RandomNormalLike"
// CHECK-NEXT:    "my::unknown"
// CHECK-NEXT:    "prim::Print"
// CHECK-NEXT:    nn.set_attr
nn.func @effects_stay(%x: !nn.tensor, %self: !nn.object<"Net">) {
  %a = nn.op "onnx::RandomNormalLike"<18>(%x) : (!nn.tensor) -> !nn.tensor
  %b = nn.op "onnx::RandomNormalLike"<18>(%x) : (!nn.tensor) -> !nn.tensor
  %c = nn.op "my::unknown"(%x) : (!nn.tensor) -> !nn.tensor
  nn.op "prim::Print"(%x) : (!nn.tensor) -> ()
  nn.set_attr "last"(%self, %x) : (!nn.object<"Net">, !nn.tensor) -> ()
  nn.return
}

// CHECK-LABEL: @a_branch_has_the_effects_of_its_ops(
// CHECK-NEXT:    nn.if(%writes)
// CHECK-NEXT:      "aten::relu_"
// CHECK-NOT:     nn.if
nn.func @a_branch_has_the_effects_of_its_ops(%x: !nn.ref, %writes: !nn.bool, %idle: !nn.bool) {
  nn.if(%writes) : (!nn.bool) -> () {
    %w = nn.op "aten::relu_"(%x) : (!nn.ref) -> !nn.ref
    nn.yield
  } else {
    nn.yield
  }
  nn.if(%idle) : (!nn.bool) -> () {
    nn.yield
  } else {
    nn.yield
  }
  nn.return
}

// CHECK-LABEL: @constants_are_compared_by_bits(
// CHECK:         nn.return %a, %a, %c, %d, %e
nn.func @constants_are_compared_by_bits() {
  %a = nn.constant 0.0 : !nn.float
  %b = nn.constant 0.0 : !nn.float
  %c = nn.constant -0.0 : !nn.float
  %d = nn.constant elided("<Tensor>") : !nn.tensor
  %e = nn.constant elided("<Tensor>") : !nn.tensor
  nn.return %a, %b, %c, %d, %e : !nn.float, !nn.float, !nn.float, !nn.tensor, !nn.tensor
}
