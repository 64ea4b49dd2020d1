// RUN: nn-opt %s -p 'extract-graph{outputs=y}' --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: a method of a module cannot be cut: run nn-freeze first
nn.func @forward(%self: !nn.object<"Net">) {
  %y = nn.get_attr "w"(%self) : (!nn.object<"Net">) -> !nn.ref
  nn.return %y
}

// -----

// CHECK: error: a function that hands on state cannot be cut
nn.func @forward(%x: !nn.ref) [inputs = ["x"], state = ["x"]] {
  %y = nn.op "aten::neg"(%x) : (!nn.ref) -> !nn.ref
  nn.return %y
}

// -----

// CHECK: error: a call may write to anything: run inline-calls first
nn.func @main(%x: !nn.ref) {
  %y = nn.call @same(%x) : (!nn.ref) -> !nn.ref
  nn.return %y
}
nn.func private @same(%x: !nn.ref) {
  nn.return %x
}

// -----

// CHECK: error: 'y' may be written in place after it is computed
nn.func @main(%x: !nn.ref) {
  %y = nn.op "aten::neg"(%x) : (!nn.ref) -> !nn.ref
  %z = nn.op "my::unknown"(%y) : (!nn.ref) -> !nn.ref
  nn.return %z
}

// -----

// CHECK: error: several values are called 'y'
nn.func @main(%x: !nn.ref) {
  %a = nn.op "aten::neg"(%x) : (!nn.ref) -> !nn.ref loc("y")
  %b = nn.op "aten::neg"(%a) : (!nn.ref) -> !nn.ref loc("y")
  nn.return %x
}

// -----

// CHECK: error: the module has no public function
nn.func private @main() {
  nn.return
}
