// RUN: not nn-opt %s -p fix-inplace 2>&1 | filecheck %s

// Autocast narrows `addmm`, but not `addmm_`.
// CHECK: autocast-refusal.mlir:8:3: error: the model uses autocast, which would narrow the pure form of aten::addmm_
nn.func @main(%mode: !nn.object<"__torch__.torch.amp.autocast_mode.autocast">, %x: !nn.ref, %one: !nn.int) {
  %in = nn.op "prim::Enter"(%mode) : (!nn.object<"__torch__.torch.amp.autocast_mode.autocast">) -> !nn.none
  %y = nn.op "aten::neg"(%x) : (!nn.ref) -> !nn.ref
  %z = nn.op "aten::addmm_"(%y, %x, %x, %one, %one) : (!nn.ref, !nn.ref, !nn.ref, !nn.int, !nn.int) -> !nn.ref
  %out = nn.op "prim::Exit"(%mode) : (!nn.object<"__torch__.torch.amp.autocast_mode.autocast">) -> !nn.ref
  nn.return %y
}
