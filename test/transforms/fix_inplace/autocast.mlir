// RUN: xdsl-opt %s -p fix-inplace | filecheck %s

// Under autocast a product is narrower than its operands, also in a function that is called there.

// CHECK-LABEL: nn.func private @write_to_product(
// CHECK:         %[[SUM:.*]] = nn.op "aten::add.Tensor"(%y, %x, %one)
// CHECK-NEXT:    nn.op "aten::type_as"(%[[SUM]], %y)
nn.func private @write_to_product(%x: !nn.ref) {
  %one = nn.constant 1
  %y = nn.op "aten::mm"(%x, %x) : (!nn.ref, !nn.ref) -> !nn.ref
  %z = nn.op "aten::add_"(%y, %x, %one) : (!nn.ref, !nn.ref, !nn.int) -> !nn.ref
  nn.return %y
}

// CHECK-LABEL: nn.func private @conversion_stays(
// CHECK:         %z = nn.op "aten::to.dtype"(%y,
// CHECK-NEXT:    nn.op "aten::relu"(%z)
nn.func private @conversion_stays(%x: !nn.ref) {
  %no = nn.constant false
  %none = nn.constant none
  %y = nn.op "aten::mm"(%x, %x) : (!nn.ref, !nn.ref) -> !nn.ref
  %dtype = nn.op "prim::dtype"(%x) : (!nn.ref) -> !nn.int
  %z = nn.op "aten::to.dtype"(%y, %dtype, %no, %no, %none) : (!nn.ref, !nn.int, !nn.bool, !nn.bool, !nn.none) -> !nn.ref
  %w = nn.op "aten::relu_"(%z) : (!nn.ref) -> !nn.ref
  nn.return %z
}

// Autocast widens `pow`, but not `pow_`.
// CHECK-LABEL: nn.func @main(
// CHECK:         %[[NEW:.*]] = nn.op "aten::pow.Tensor_Scalar"(%y,
// CHECK-NEXT:    nn.op "aten::type_as"(%[[NEW]], %y)
nn.func @main(%mode: !nn.object<"__torch__.torch.amp.autocast_mode.autocast">, %x: !nn.ref) {
  %one = nn.constant 1
  %in = nn.op "prim::Enter"(%mode) : (!nn.object<"__torch__.torch.amp.autocast_mode.autocast">) -> !nn.none
  %a = nn.call @write_to_product(%x) : (!nn.ref) -> !nn.ref
  %b = nn.call @conversion_stays(%x) : (!nn.ref) -> !nn.ref
  %y = nn.op "aten::neg"(%x) : (!nn.ref) -> !nn.ref
  %z = nn.op "aten::pow_"(%y, %one) : (!nn.ref, !nn.int) -> !nn.ref
  %out = nn.op "prim::Exit"(%mode) : (!nn.object<"__torch__.torch.amp.autocast_mode.autocast">) -> !nn.ref
  nn.return %a, %b, %y
}
