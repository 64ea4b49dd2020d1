// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p inline-calls | filecheck %s
// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p inline-calls --print-debuginfo | filecheck %s --check-prefix LOC
// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p 'inline-calls{max-ops=5}' | filecheck %s --check-prefix LIMIT

// LIMIT: error: inlining into in_a_region would copy 6 ops; the limit is 5
// CHECK-LABEL: nn.func @in_a_region(
// CHECK-NEXT:    nn.if(%c)
// CHECK-NEXT:      %layer = nn.get_attr "layer"(%self)
// CHECK-NEXT:      %y = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref<f32[2, 3]>
// CHECK:           nn.op "prim::CallMethod"[name = "unknown"](%self)
// CHECK-NEXT:      nn.yield %y :
// CHECK-NOT:   nn.func private
// LOC:         "aten::relu"{{.*}} loc(callsite(fused["name"("y"), "m.py":1:1, "scope"("layer")] at callsite(fused[{{.*}}"m.py":2:1{{.*}} at "m.py":3:1)
nn.func @in_a_region(%self: !nn.object<"Net">, %x: !nn.ref, %c: !nn.bool) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
    %layer = nn.get_attr "layer"(%self) : (!nn.object<"Net">) -> !nn.object<"Layer">
    %y = nn.call @Layer.forward(%layer, %x) : (!nn.object<"Layer">, !nn.ref) -> !nn.ref<?[2, ?]>
        loc("m.py":3:1)
    %n = nn.op "prim::CallMethod"[name = "unknown"](%self) : (!nn.object<"Net">) -> !nn.none
    nn.yield %y : !nn.ref<?[2, ?]>
  } else {
    nn.yield %x : !nn.ref
  }
  nn.return %r : !nn.ref
}
nn.func private @Layer.forward(%self: !nn.object<"Layer">, %x: !nn.ref) [class = "Layer"] {
  %a = nn.call @relu(%x) : (!nn.ref) -> !nn.ref loc("m.py":2:1)
  %b = nn.constant none : !nn.none
  %c = nn.constant none : !nn.none
  nn.return %a : !nn.ref
}
nn.func private @relu(%x: !nn.ref) {
  %out = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref<f32[?, 3]> loc("m.py":1:1)
  nn.return %out : !nn.ref<f32[?, 3]>
}

// -----

// CHECK-LABEL: nn.func @attributes(
// CHECK-NEXT:    %given = nn.op "onnx::Selu"<18>[alpha = 0.5, gamma = 3.0](%x) : (!nn.tensor) -> !nn.tensor<f32[?]>
// CHECK-NEXT:    %absent = nn.op "onnx::Selu"<18>[gamma = 2.0](%given)
// CHECK-NEXT:    nn.return %absent :
nn.func @attributes(%x: !nn.tensor) {
  %given = nn.call @f[a = 0.5, g = 3.0](%x) : (!nn.tensor) -> !nn.unknown
  %absent = nn.call @f(%given) : (!nn.unknown) -> !nn.unknown
  nn.return %absent : !nn.unknown
}
nn.func private @f(%x: !nn.unknown) [domain = "local", attributes = {"a": none, "g": 2.0}] {
  %y = nn.op "onnx::Selu"<18>[alpha = ref(("a", "float")), gamma = ref(("g", "float"))](%x)
      : (!nn.unknown) -> !nn.tensor<f32["N"]>
  nn.return %y : !nn.tensor<f32["N"]>
}

// -----

// CHECK-LABEL: nn.func @argument_keeps_its_name(
// CHECK-NEXT:    nn.return %x :
nn.func @argument_keeps_its_name(%x: !nn.int) {
  %y = nn.call @same(%x) : (!nn.int) -> !nn.int
  %z = nn.call @same(%y) : (!nn.int) -> !nn.int
  nn.return %z : !nn.int
}
nn.func private @same(%a: !nn.int) {
  nn.return %a : !nn.int
}

// -----

// CHECK: error: recursive calls cannot be inlined: even -> odd -> even
nn.func @main() {
  nn.call @even() : () -> ()
  nn.return
}
nn.func private @even() {
  nn.call @odd() : () -> ()
  nn.return
}
nn.func private @odd() {
  nn.call @even() : () -> ()
  nn.return
}

// -----

// CHECK: one has 1 argument(s), but the call has 0
nn.func @main() {
  nn.call @one() : () -> ()
  nn.return
}
nn.func private @one(%x: !nn.int) {
  nn.return
}
