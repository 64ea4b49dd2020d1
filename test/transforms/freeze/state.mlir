// RUN: nn-opt %s --split-input-file --verify-each -p nn-freeze | filecheck %s

// q and p are one object.
// CHECK-LABEL: nn.func @twice(%k: !nn.int, %{{.*}}: !nn.int)
// CHECK-SAME:    state = ["q.n"]
// CHECK-NEXT:    nn.return %{{.*}}, %k, %k :
!net = !nn.object<"Net">
builtin.module attributes {nn.state = #nn.literal<[cell(1),
    object(("Net", {"p": cell(2), "q": cell(2)}, ())),
    object(("Layer", {"n": 0}, ()))]>} {
  nn.func @twice(%self: !net, %k: !nn.int) [class = "Net"] {
    %p = nn.get_attr "p"(%self) : (!net) -> !nn.object<"Layer">
    %q = nn.get_attr "q"(%self) : (!net) -> !nn.object<"Layer">
    %old = nn.get_attr "n"(%q) : (!nn.object<"Layer">) -> !nn.int
    nn.set_attr "n"(%p, %k) : (!nn.object<"Layer">, !nn.int) -> ()
    %new = nn.get_attr "n"(%q) : (!nn.object<"Layer">) -> !nn.int
    nn.return %old, %new : !nn.int, !nn.int
  }
}

// -----

// Both are set before they are read, but another method reads one of them first.
// CHECK-LABEL: nn.func @fill(
// CHECK-SAME:    state = ["kept"]
!net = !nn.object<"Net">
nn.func @fill(%self: !net, %k: !nn.int) {
  nn.set_attr "scratch"(%self, %k) : (!net, !nn.int) -> ()
  nn.set_attr "kept"(%self, %k) : (!net, !nn.int) -> ()
  %scratch = nn.get_attr "scratch"(%self) : (!net) -> !nn.int
  nn.return %scratch : !nn.int
}
nn.func @look(%self: !net) {
  %kept = nn.get_attr "kept"(%self) : (!net) -> !nn.int
  nn.return %kept : !nn.int
}
