// RUN: xdsl-opt %s | xdsl-opt | filecheck %s
// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | filecheck %s
// RUN: xdsl-opt %s --print-debuginfo | xdsl-opt --print-debuginfo | filecheck %s --check-prefix LOC

// CHECK-LABEL: nn.func @types(
// CHECK-SAME:    %a: !nn.ref<f32[2, ?], strides = [4, 1], requires_grad = false, device = "cuda:0">
// CHECK-SAME:    %b: !nn.tensor<?["gr\C3\B6\C3\9Fe"]>
// CHECK-SAME:    %c: !nn.dict<!nn.str, !nn.list<!nn.optional<!nn.ref>>>
// CHECK-SAME:    %d: !nn.tuple<"boxes", !nn.ref>, %e: !nn.opaque<"Future", !nn.tuple<>>
nn.func @types(
    %a: !nn.ref<f32[2, ?], strides = [4, 1], requires_grad = false, device = "cuda:0">,
    %b: !nn.tensor<?["größe"]>, %c: !nn.dict<!nn.str, !nn.list<!nn.optional<!nn.ref>>>,
    %d: !nn.tuple<"boxes", !nn.ref>, %e: !nn.opaque<"Future", !nn.tuple<>>) {
  nn.return
}

// CHECK-LABEL: nn.func @constants(
// CHECK-NEXT:    nn.constant [-0.0, -inf, nan, 1.0e-07] : !nn.list<!nn.float>
// CHECK-NEXT:    nn.constant {"k": (1, true, none, complex([1.0, -2.0]))}
// CHECK-NEXT:    nn.constant #nn.weight<f32[2] = [-0.0, -inf]> : !nn.tensor<f32[2]>
// CHECK-NEXT:    nn.initializer "fc/w" = #nn.weight<i4[3] = bytes("2103")>
nn.func @constants() {
  %a = nn.constant [-0.0, -inf, nan, 1.0e-7] : !nn.list<!nn.float>
  %b = nn.constant {"k": (1, true, none, complex([1.0, -2.0]))} : !nn.opaque<"Any">
  %c = nn.constant #nn.weight<f32[2] = [-0.0, -inf]> : !nn.tensor<f32[2]>
  %d = nn.initializer "fc/w" = #nn.weight<i4[3] = bytes("2103")> : !nn.tensor<i4[3]>
  nn.return
}

// CHECK-LABEL: nn.func @control(
// CHECK:         %r = nn.if(%c) : (!nn.bool) -> !nn.int {
// CHECK-NEXT:      %t = nn.loop(%n, %c, %n) : (!nn.int, !nn.bool, !nn.int) -> !nn.int do(%i: !nn.int,
// CHECK-NEXT:        nn.op "aten::add.int"(%acc, %i)
// CHECK:         } else {
// CHECK-NEXT:      nn.get_attr "calls"(%self)
// CHECK:         nn.set_attr "calls"(%self, %r)
// LOC:           nn.op "aten::add.int"{{.*}} loc(callsite(fused["name"("next"), "m.py":3:4] at "m.py":9:1))
nn.func @control(%self: !nn.object<"Net">, %c: !nn.bool, %n: !nn.int) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.int {
    %t = nn.loop(%n, %c, %n) : (!nn.int, !nn.bool, !nn.int) -> !nn.int
        do(%i: !nn.int, %going: !nn.bool, %acc: !nn.int) {
      %next = nn.op "aten::add"(%acc, %i) : (!nn.int, !nn.int) -> !nn.int
          loc(callsite(fused["next", "m.py":3:4] at "m.py":9:1))
      nn.yield %c, %next : !nn.bool, !nn.int
    }
    nn.yield %t : !nn.int
  } else {
    %calls = nn.get_attr "calls"(%self) : (!nn.object<"Net">) -> !nn.int
    nn.yield %calls : !nn.int
  }
  nn.set_attr "calls"(%self, %r) : (!nn.object<"Net">, !nn.int) -> ()
  nn.return %r : !nn.int
}

// CHECK-LABEL: nn.func private @subgraphs(%x: !nn.tensor) [domain = "local"] {
// CHECK-NEXT:    nn.op "onnx::Scan"<18>[num_scan_inputs = 1](%x) : (!nn.tensor) -> !nn.tensor with(%row: !nn.tensor) {
// CHECK-NEXT:      nn.call @subgraphs[alpha = 0.5](%row)
// CHECK:         } attributes {my.tag = 1 : i32}
nn.func private @subgraphs(%x: !nn.tensor) [domain = "local"] {
  %y = nn.op "onnx::Scan"<18>[num_scan_inputs = 1](%x) : (!nn.tensor) -> !nn.tensor
      with(%row: !nn.tensor) {
    %z = nn.call @subgraphs[alpha = 0.5](%row) : (!nn.tensor) -> !nn.tensor
    nn.yield %z : !nn.tensor
  } attributes {my.tag = 1 : i32}
  nn.return %y : !nn.tensor
}
