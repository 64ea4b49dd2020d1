// RUN: xdsl-opt %s --split-input-file -t torchscript | filecheck %s

// A source name goes to the first value that has it, and never to a new one.
// CHECK-LABEL: graph(%x : Float(*, 2)):
// CHECK-NEXT:    %y : Tensor = aten::relu(%x)
// CHECK-NEXT:    %y.2 : Tensor = aten::relu(%y)
// CHECK-NEXT:    %y.1 : Tensor = aten::relu(%y.2), scope: a/b # m.py:1:2
// CHECK-NEXT:    %1 : Tensor = aten::relu(%y.1)
// CHECK-NEXT:    %0 : Tensor = aten::relu(%1)
// CHECK-NEXT:    %f_a_b__.1 : Tensor = aten::relu(%0)
nn.func @names(%x: !nn.tensor<f32["batch", 2]>) {
  %0 = nn.op "aten::relu"(%x) : (!nn.tensor<f32["batch", 2]>) -> !nn.ref loc("y")
  %1 = nn.op "aten::relu"(%0) : (!nn.ref) -> !nn.ref loc("y")
  %2 = nn.op "aten::relu"(%1) : (!nn.ref) -> !nn.ref
      loc(fused["y.1", "scope"("a/b"), "source"("m.py:1:2")])
  %3 = nn.op "aten::relu"(%2) : (!nn.ref) -> !nn.ref
  %4 = nn.op "aten::relu"(%3) : (!nn.ref) -> !nn.ref loc("0")
  %5 = nn.op "aten::relu"(%4) : (!nn.ref) -> !nn.ref loc("f(a,b)\0A")
  nn.return %5 : !nn.ref
}

// -----
// CHECK-LABEL: # forward
// CHECK-NEXT:  graph(%self : __torch__.Net):
// CHECK-NEXT:    %w : Float(2) = prim::Constant[value= 0.5000 -1.2500 [ CPUFloatType{2} ]]()
// CHECK-NEXT:    %y : Tensor = prim::CallMethod[name="step"](%self, %w)
// CHECK-NEXT:    %0 : Function = prim::Constant[name="helper"]()
// CHECK-NEXT:    %z : Tensor = prim::CallFunction(%0, %y)
// CHECK:       # __torch__.Net.step
// CHECK:       # __torch__.helper
nn.func @forward(%self: !nn.object<"__torch__.Net">) {
  %w = nn.initializer "w" = #nn.weight<f32[2] = [0.5, -1.25]> : !nn.ref<f32[2]>
  %y = nn.call @__torch__.Net.step(%self, %w)
      : (!nn.object<"__torch__.Net">, !nn.ref<f32[2]>) -> !nn.ref
  %z = nn.call @__torch__.helper(%y) : (!nn.ref) -> !nn.ref
  nn.return %z : !nn.ref
}
nn.func private @__torch__.Net.step(%self: !nn.object<"__torch__.Net">, %x: !nn.ref)
    [class = "__torch__.Net", method = "step"] {
  nn.return %x : !nn.ref
}
nn.func private @__torch__.helper(%x: !nn.ref) {
  nn.return %x : !nn.ref
}

// -----
// A section cannot see outer values, which cse may have put there.
// CHECK-LABEL: graph(%a : Tensor):
// CHECK:         %f : Future[Tensor] = prim::fork_0(%a)
// CHECK:       with prim::fork_0 = graph(%a : Tensor):
// CHECK-NEXT:    %two : int = prim::Constant[value=2]()
// CHECK-NEXT:    %b : Tensor = aten::mul(%a, %two)
nn.func @captures(%a: !nn.ref) {
  %two = nn.constant 2 : !nn.int
  %f = nn.op "prim::fork"[Subgraph = region(0)]() : () -> !nn.opaque<"Future", !nn.ref> with() {
    %b = nn.op "aten::mul"(%a, %two) : (!nn.ref, !nn.int) -> !nn.ref
    nn.yield %b : !nn.ref
  }
  nn.return %f : !nn.opaque<"Future", !nn.ref>
}
