// RUN: nn-opt %s --split-input-file --verify-diagnostics -p nn-freeze | filecheck %s

// CHECK:      error: cannot freeze a module that has forward hooks
// CHECK-NEXT:   nn.func @forward(%self: !net, %x: !nn.ref)
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {}, ()))]>,
  nn.code = #nn.literal<{"classes": {"Net": "class Net(Module):\0A  __forward_hooks__ = [\"h\"]\0A"},
    "methods": {}, "functions": {}, "constants": [{}], "extra_files": {}}>} {
  nn.func @forward(%self: !net, %x: !nn.ref) [class = "Net"] {
    nn.return %x : !nn.ref
  }
}

// -----

// CHECK:      error: cannot freeze layer, which is set to an object
// CHECK-NEXT:   nn.set_attr "layer"(%self, %other)
nn.func @main(%self: !nn.object<"Net">, %other: !nn.object<"Layer">) {
  nn.set_attr "layer"(%self, %other) : (!nn.object<"Net">, !nn.object<"Layer">) -> ()
  nn.return
}

// -----

// CHECK:      error: cannot freeze self: my::inspect uses the object as a whole
// CHECK-NEXT:   nn.op "my::inspect"(%self)
nn.func @main(%self: !nn.object<"Net">) {
  nn.op "my::inspect"(%self) : (!nn.object<"Net">) -> ()
  nn.return
}

// -----

// CHECK:      error: cannot freeze layers.0: which object is used is decided at run time
// CHECK-NEXT:   %layers = nn.get_attr "layers"(%self)
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {"layers": cell(2)}, ())),
    container(([cell(3)], "List[Layer]")),
    object(("Layer", {}, ()))]>} {
  nn.func @forward(%self: !net, %i: !nn.int) [class = "Net"] {
    %layers = nn.get_attr "layers"(%self) : (!net) -> !nn.list<!nn.object<"Layer">>
    %layer = nn.op "aten::__getitem__"(%layers, %i)
        : (!nn.list<!nn.object<"Layer">>, !nn.int) -> !nn.object<"Layer">
    nn.return %layer : !nn.object<"Layer">
  }
}

// -----

// b is a[1:].
// CHECK:      error: a is written, and shares its storage with b
// CHECK-NEXT:   %new = nn.op "aten::neg_"(%a)
// CHECK:      note: b is read here
// CHECK-NEXT:   %b = nn.get_attr "b"(%self)
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {"a": cell(2), "b": cell(3)}, ())),
    tensor((cell(4), 0, (3), (1), false)),
    tensor((cell(4), 1, (2), (1), false)),
    storage((#nn.weight<f32[3] = [1.0, 2.0, 3.0]>, "cpu"))]>} {
  nn.func @forward(%self: !net) [class = "Net"] {
    %a = nn.get_attr "a"(%self) : (!net) -> !nn.ref
    %new = nn.op "aten::neg_"(%a) : (!nn.ref) -> !nn.ref
    %b = nn.get_attr "b"(%self) : (!net) -> !nn.ref
    nn.return %b : !nn.ref
  }
}

// -----

// CHECK:      error: a is written, and after a call it may share its storage with b
// CHECK-NEXT:   %new = nn.op "aten::neg_"(%a)
// CHECK:      note: b is set here
// CHECK-NEXT:   nn.set_attr "b"(%self, %a)
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {"a": cell(2), "b": none}, ())),
    tensor((cell(3), 0, (3), (1), false)),
    storage((#nn.weight<f32[3] = [1.0, 2.0, 3.0]>, "cpu"))]>} {
  nn.func @forward(%self: !net) [class = "Net"] {
    %a = nn.get_attr "a"(%self) : (!net) -> !nn.ref
    %new = nn.op "aten::neg_"(%a) : (!nn.ref) -> !nn.ref
    %b = nn.get_attr "b"(%self) : (!net) -> !nn.optional<!nn.ref>
    nn.set_attr "b"(%self, %a) : (!net, !nn.ref) -> ()
    nn.return %b : !nn.optional<!nn.ref>
  }
}

// -----

// CHECK:      error: the definition of %inner does not dominate this use
// CHECK-NEXT:   nn.return %inner : !nn.int
// CHECK:      note: %inner is defined here
// CHECK-NEXT:   %inner = nn.constant 1 : !nn.int
nn.func @main(%self: !nn.object<"Net">, %c: !nn.bool) {
  nn.if(%c) : (!nn.bool) -> () {
    %inner = nn.constant 1 : !nn.int
    nn.yield
  } else {
    nn.yield
  }
  nn.return %inner : !nn.int
}

// -----

// CHECK:      error: recursive calls cannot be inlined: again -> again
// CHECK-NEXT:   nn.call @again(%n)
nn.func @main(%self: !nn.object<"Net">, %first: !nn.int) {
  nn.call @again(%first) : (!nn.int) -> ()
  nn.return
}
nn.func private @again(%n: !nn.int) {
  nn.call @again(%n) : (!nn.int) -> ()
  nn.return
}
