// RUN: xdsl-opt %s -p licm,control-flow-hoist | filecheck %s

// CHECK-LABEL: nn.func @only_what_cannot_raise_leaves_a_loop(
// CHECK-NEXT:    %one = nn.constant 1
// CHECK-NEXT:    %safe = nn.if
// CHECK:         scf.for
// CHECK-NEXT:      %raises = nn.if
// CHECK:           %endless = nn.loop
nn.func @only_what_cannot_raise_leaves_a_loop(%n: !nn.int, %c: !nn.bool, %k: index) {
  scf.for %i = %k to %k step %k {
    %one = nn.constant 1
    %safe = nn.if(%c) : (!nn.bool) -> !nn.int { nn.yield %one } else { nn.yield %n }
    %raises = nn.if(%c) : (!nn.bool) -> !nn.int {
      %q = nn.op "aten::floordiv"(%one, %n) : (!nn.int, !nn.int) -> !nn.int
      nn.yield %q
    } else {
      nn.yield %n
    }
    %endless = nn.loop(%j < %n, %go = %c, %a = %n) { nn.yield %go, %a }
    nn.op "prim::Print"(%safe, %raises, %endless) : (!nn.int, !nn.int, !nn.int) -> ()
  }
  nn.return
}
