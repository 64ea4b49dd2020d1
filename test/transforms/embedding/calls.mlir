// RUN: nn-opt %s -p inline-calls --verify-each | filecheck %s

// CHECK-LABEL: nn.func @main(
// CHECK:         scf.for
// CHECK-NEXT:      nn.op "aten::sin"
// CHECK-NOT:   nn.func
nn.func @main(%x: !nn.ref<f32[2]>, %n: index) {
  %y = nn.call @outer(%x, %n) : (!nn.ref<f32[2]>, index) -> !nn.ref
  nn.return %y : !nn.ref
}
nn.func private @outer(%x: !nn.ref, %n: index) {
  %r = scf.for %i = %n to %n step %n iter_args(%y = %x) -> (!nn.ref) {
    %z = nn.call @inner(%y) : (!nn.ref) -> !nn.ref
    scf.yield %z : !nn.ref
  }
  nn.return %r : !nn.ref
}
nn.func private @inner(%x: !nn.ref) {
  %y = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}
