// RUN: nn-opt %s --split-input-file --verify-diagnostics -p fix-inplace | filecheck %s

// What only a saved module shows: how the values of its attributes lie in memory.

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

// a is also an item of a list.
// CHECK:      error: a is written, and shares its storage with items[...]
// CHECK-NEXT:   %new = nn.op "aten::neg_"(%a)
// CHECK:      note: items is read here
// CHECK-NEXT:   %items = nn.get_attr "items"(%self)
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {"a": cell(2), "items": cell(3)}, ())),
    tensor((cell(4), 0, (3), (1), false)),
    container(([cell(2)], "List[Tensor]")),
    storage((#nn.weight<f32[3] = [1.0, 2.0, 3.0]>, "cpu"))]>} {
  nn.func @forward(%self: !net) [class = "Net"] {
    %a = nn.get_attr "a"(%self) : (!net) -> !nn.ref
    %new = nn.op "aten::neg_"(%a) : (!nn.ref) -> !nn.ref
    %items = nn.get_attr "items"(%self) : (!net) -> !nn.list<!nn.ref>
    nn.return %items : !nn.list<!nn.ref>
  }
}

// -----

// The stride of a is 0.
// CHECK:      error: a is written, and its elements may share their memory
// CHECK-NEXT:   %new = nn.op "aten::neg_"(%a)
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {"a": cell(2)}, ())),
    tensor((cell(3), 0, (3), (0), false)),
    storage((#nn.weight<f32[3] = [1.0, 2.0, 3.0]>, "cpu"))]>} {
  nn.func @forward(%self: !net) [class = "Net"] {
    %a = nn.get_attr "a"(%self) : (!net) -> !nn.ref
    %new = nn.op "aten::neg_"(%a) : (!nn.ref) -> !nn.ref
    nn.return %a : !nn.ref
  }
}

// -----

// a and b are one tensor at first.
// CHECK:      error: a is written, and shares its storage with b
// CHECK-NEXT:   %new = nn.op "aten::neg_"(%a)
// CHECK:      note: b is read here
// CHECK-NEXT:   %b = nn.get_attr "b"(%self)
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {"a": cell(2), "b": cell(2)}, ())),
    tensor((cell(3), 0, (3), (1), false)),
    storage((#nn.weight<f32[3] = [1.0, 2.0, 3.0]>, "cpu"))]>} {
  nn.func @forward(%self: !net, %x: !nn.ref) [class = "Net"] {
    %a = nn.get_attr "a"(%self) : (!net) -> !nn.ref
    %new = nn.op "aten::neg_"(%a) : (!nn.ref) -> !nn.ref
    %b = nn.get_attr "b"(%self) : (!net) -> !nn.ref
    nn.set_attr "b"(%self, %x) : (!net, !nn.ref) -> ()
    nn.return %b : !nn.ref
  }
}
