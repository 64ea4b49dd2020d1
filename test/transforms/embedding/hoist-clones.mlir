// RUN: not nn-opt %s -p hoist-clones 2>&1 | filecheck %s

// Each turn clones what the turns before it have written.
// CHECK: error: the clone %copy cannot be moved to dominate this use
// CHECK: note: it cannot move across this write
nn.func @main(%x: !nn.ref, %n: index, %none: !nn.none) {
  %early = nn.op "aten::sin"(%copy) : (!nn.ref) -> !nn.ref
  scf.for %i = %n to %n step %n {
    %copy = nn.op "aten::clone"(%x, %none) : (!nn.ref, !nn.none) -> !nn.ref
    %y = nn.op "aten::neg_"(%x) : (!nn.ref) -> !nn.ref
  }
  nn.return %early : !nn.ref
}
