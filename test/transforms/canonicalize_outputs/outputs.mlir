// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p canonicalize-outputs | filecheck %s
// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p canonicalize-outputs,canonicalize-outputs | filecheck %s

// CHECK-LABEL: nn.func @unused_results_go_last(
// CHECK-NEXT:    %used, %first, %second = nn.if(%c)
// CHECK-NEXT:      nn.yield %z, %x, %y :
// CHECK:           nn.yield %x, %z, %y :
nn.func @unused_results_go_last(%c: !nn.bool, %x: !nn.int, %y: !nn.int, %z: !nn.int) {
  %first, %second, %used = nn.if(%c) : (!nn.bool) -> (!nn.int, !nn.int, !nn.int) {
    nn.yield %x, %y, %z : !nn.int, !nn.int, !nn.int
  } else {
    nn.yield %z, %y, %x : !nn.int, !nn.int, !nn.int
  }
  nn.return %used : !nn.int
}

// An op comes before what it contains, and the first branch before the second.
// CHECK-LABEL: nn.func @uses_are_in_dump_order(
// CHECK-NEXT:    %flag, %then, %else = nn.if(%c)
nn.func @uses_are_in_dump_order(%c: !nn.bool, %x: !nn.int) {
  %else, %then, %flag = nn.if(%c) : (!nn.bool) -> (!nn.int, !nn.int, !nn.bool) {
    nn.yield %x, %x, %c : !nn.int, !nn.int, !nn.bool
  } else {
    nn.yield %x, %x, %c : !nn.int, !nn.int, !nn.bool
  }
  %r = nn.if(%flag) : (!nn.bool) -> !nn.int {
    nn.yield %then : !nn.int
  } else {
    nn.yield %else : !nn.int
  }
  nn.return %r : !nn.int
}

// The branch is ordered by the loop's initial values, and the inner one by its yield.
// CHECK-LABEL: nn.func @order_follows_later_ops(
// CHECK-NEXT:    %q, %p = nn.if(%c)
// CHECK:         %b, %a = nn.loop(%n, %c, %q, %p) {{.*}} do(%i: !nn.int, %go: !nn.bool, %v: !nn.float, %u: !nn.int)
// CHECK-NEXT:      %t, %s = nn.if(%c)
// CHECK-NEXT:        nn.yield %v, %u :
// CHECK:           nn.yield %c, %t, %s :
nn.func @order_follows_later_ops(%c: !nn.bool, %n: !nn.int, %f: !nn.float) {
  %p, %q = nn.if(%c) : (!nn.bool) -> (!nn.int, !nn.float) {
    nn.yield %n, %f : !nn.int, !nn.float
  } else {
    nn.yield %n, %f : !nn.int, !nn.float
  }
  %a, %b = nn.loop(%n, %c, %p, %q) : (!nn.int, !nn.bool, !nn.int, !nn.float) -> (!nn.int, !nn.float)
      do(%i: !nn.int, %go: !nn.bool, %u: !nn.int, %v: !nn.float) {
    %s, %t = nn.if(%c) : (!nn.bool) -> (!nn.int, !nn.float) {
      nn.yield %u, %v : !nn.int, !nn.float
    } else {
      nn.yield %i, %f : !nn.int, !nn.float
    }
    nn.yield %c, %s, %t : !nn.bool, !nn.int, !nn.float
  }
  nn.return %b, %a : !nn.float, !nn.int
}

// CHECK-LABEL: nn.func @scan_outputs_stay_behind(
// CHECK-NEXT:    %b, %a, %rows = nn.loop(%n, %c, %y, %x)
// CHECK-NEXT:      nn.yield %go, %u, %v, %i :
nn.func @scan_outputs_stay_behind(%n: !nn.tensor, %c: !nn.tensor, %x: !nn.tensor, %y: !nn.tensor) {
  %a, %b, %rows = nn.loop(%n, %c, %x, %y)
      : (!nn.tensor, !nn.tensor, !nn.tensor, !nn.tensor) -> (!nn.tensor, !nn.tensor, !nn.tensor)
      do(%i: !nn.tensor, %go: !nn.tensor, %u: !nn.tensor, %v: !nn.tensor) {
    nn.yield %go, %v, %u, %i : !nn.tensor, !nn.tensor, !nn.tensor, !nn.tensor
  }
  nn.return %rows, %b, %a : !nn.tensor, !nn.tensor, !nn.tensor
}

// -----

// CHECK: error: the definition of %inner does not dominate this use
nn.func @breaks_dominance(%c: !nn.bool) {
  nn.if(%c) : (!nn.bool) -> () {
    %inner = nn.constant 1 : !nn.int
    nn.yield
  } else {
    nn.yield
  }
  nn.return %inner : !nn.int
}
