// RUN: xdsl-opt %s -p nn-simplify | filecheck %s

// CHECK-LABEL: nn.func @known_condition(
// CHECK-NEXT:    %[[A:.*]] = nn.op "aten::neg.int"(%n)
// CHECK-NEXT:    nn.return %[[A]] :
nn.func @known_condition(%n: !nn.int) {
  %one = nn.constant 1 : !nn.int
  %c = nn.op "aten::eq"(%one, %one) : (!nn.int, !nn.int) -> !nn.bool
  %r = nn.if(%c) : (!nn.bool) -> !nn.int {
    %a = nn.op "aten::neg"(%n) : (!nn.int) -> !nn.int
    nn.yield %a : !nn.int
  } else {
    nn.yield %n : !nn.int
  }
  nn.return %r : !nn.int
}

// CHECK-LABEL: nn.func @results(
// CHECK-NEXT:    %[[R:.*]] = nn.if(%c) : (!nn.bool) -> !nn.int {
// CHECK-NEXT:      nn.yield %b :
// CHECK-NEXT:    } else {
// CHECK-NEXT:      nn.yield %a :
// CHECK-NEXT:    }
// CHECK-NEXT:    nn.return %[[R]], %[[R]], %a :
nn.func @results(%c: !nn.bool, %a: !nn.int, %b: !nn.int) {
  %not = nn.op "aten::__not__"(%c) : (!nn.bool) -> !nn.bool
  %unused, %r, %twin, %same = nn.if(%not) : (!nn.bool) -> (!nn.int, !nn.int, !nn.int, !nn.int) {
    %n = nn.op "aten::neg"(%a) : (!nn.int) -> !nn.int
    nn.yield %n, %a, %a, %a : !nn.int, !nn.int, !nn.int, !nn.int
  } else {
    nn.yield %a, %b, %b, %a : !nn.int, !nn.int, !nn.int, !nn.int
  }
  nn.return %r, %twin, %same : !nn.int, !nn.int, !nn.int
}

// CHECK-LABEL: nn.func @carried_values(
// CHECK:         %[[K:.*]] = nn.op "aten::mul.int"(%a, %a)
// CHECK-NEXT:    %[[R:.*]] = nn.loop(%n, %go, %a) : {{.*}} -> !nn.int do({{.*}}, %sum: !nn.int) {
// CHECK-NEXT:      %[[NEXT:.*]] = nn.op "aten::add.int"(%sum, %[[K]])
// CHECK-NEXT:      nn.yield %go, %[[NEXT]] :
// CHECK-NEXT:    }
// CHECK-NEXT:    nn.return %[[R]], %a :
nn.func @carried_values(%n: !nn.int, %a: !nn.int) {
  %go = nn.constant true : !nn.bool
  %r, %kept, %dead1, %dead2 = nn.loop(%n, %go, %a, %a, %a, %n)
      : (!nn.int, !nn.bool, !nn.int, !nn.int, !nn.int, !nn.int)
      -> (!nn.int, !nn.int, !nn.int, !nn.int)
      do(%i: !nn.int, %c: !nn.bool, %sum: !nn.int, %same: !nn.int, %p: !nn.int, %q: !nn.int) {
    %k = nn.op "aten::mul"(%same, %same) : (!nn.int, !nn.int) -> !nn.int
    %next = nn.op "aten::add"(%sum, %k) : (!nn.int, !nn.int) -> !nn.int
    %feeds = nn.op "aten::add"(%p, %i) : (!nn.int, !nn.int) -> !nn.int
    nn.yield %go, %next, %same, %q, %feeds : !nn.bool, !nn.int, !nn.int, !nn.int, !nn.int
  }
  nn.return %r, %kept : !nn.int, !nn.int
}

// CHECK-LABEL: nn.func @no_turns(
// CHECK-NEXT:    nn.return %a :
nn.func @no_turns(%go: !nn.bool, %a: !nn.int) {
  %zero = nn.constant 0 : !nn.int
  %r = nn.loop(%zero, %go, %a) : (!nn.int, !nn.bool, !nn.int) -> !nn.int
      do(%i: !nn.int, %c: !nn.bool, %v: !nn.int) {
    nn.yield %go, %i : !nn.bool, !nn.int
  }
  nn.return %r : !nn.int
}

// CHECK-LABEL: nn.func @invariant_that_may_raise_stays(
// CHECK-NEXT:    nn.loop
// CHECK-NEXT:      "aten::floordiv.int"(%a, %n)
nn.func @invariant_that_may_raise_stays(%n: !nn.int, %go: !nn.bool, %a: !nn.int) {
  %r = nn.loop(%n, %go, %a) : (!nn.int, !nn.bool, !nn.int) -> !nn.int
      do(%i: !nn.int, %c: !nn.bool, %v: !nn.int) {
    %k = nn.op "aten::floordiv"(%a, %n) : (!nn.int, !nn.int) -> !nn.int
    nn.yield %go, %k : !nn.bool, !nn.int
  }
  nn.return %r : !nn.int
}

// CHECK-LABEL: nn.func @common_ops_up_to_an_effect(
// CHECK-NEXT:    "aten::neg.int"(%a)
// CHECK-NEXT:    nn.if
// CHECK-NEXT:      "prim::Print"
// CHECK-NEXT:      "aten::floordiv.int"
// CHECK:         } else {
// CHECK-NEXT:      "aten::floordiv.int"
nn.func @common_ops_up_to_an_effect(%c: !nn.bool, %a: !nn.int) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.int {
    %n = nn.op "aten::neg"(%a) : (!nn.int) -> !nn.int
    nn.op "prim::Print"(%n) : (!nn.int) -> ()
    %d = nn.op "aten::floordiv"(%n, %a) : (!nn.int, !nn.int) -> !nn.int
    nn.yield %d : !nn.int
  } else {
    %m = nn.op "aten::neg"(%a) : (!nn.int) -> !nn.int
    %e = nn.op "aten::floordiv"(%m, %a) : (!nn.int, !nn.int) -> !nn.int
    nn.yield %e : !nn.int
  }
  nn.return %r : !nn.int
}

// CHECK-LABEL: nn.func @custom_ops_pass_through(
// CHECK-NEXT:    "my::touch"(%x)
// CHECK-NEXT:    "my::touch"(%x)
// CHECK-NEXT:    "aten::dim"(%x)
nn.func @custom_ops_pass_through(%x: !nn.ref<f32[2]>) {
  %a = nn.op "my::touch"(%x) : (!nn.ref<f32[2]>) -> !nn.int
  %b = nn.op "my::touch"(%x) : (!nn.ref<f32[2]>) -> !nn.int
  %rank = nn.op "aten::dim"(%x) : (!nn.ref<f32[2]>) -> !nn.int
  nn.return %rank : !nn.int
}

// CHECK-LABEL: nn.func @elided_constants_are_not_merged(
// CHECK:         "aten::mul.Tensor"(%a, %b)
nn.func @elided_constants_are_not_merged() {
  %a = nn.constant elided("<Tensor>") : !nn.ref
  %b = nn.constant elided("<Tensor>") : !nn.ref
  %y = nn.op "aten::mul"(%a, %b) : (!nn.ref, !nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}

// CHECK-LABEL: nn.func @attribute_reads(
// CHECK-NEXT:    %a = nn.get_attr "fixed"
// CHECK-NEXT:    %b = nn.get_attr "count"
// CHECK-NEXT:    nn.set_attr
// CHECK-NEXT:    %d = nn.get_attr "count"
// CHECK-NEXT:    nn.return %a, %b, %a, %d :
nn.func @attribute_reads(%self: !nn.object<"Net">) {
  %a = nn.get_attr "fixed"(%self) : (!nn.object<"Net">) -> !nn.int
  %b = nn.get_attr "count"(%self) : (!nn.object<"Net">) -> !nn.int
  nn.set_attr "count"(%self, %a) : (!nn.object<"Net">, !nn.int) -> ()
  %c = nn.get_attr "fixed"(%self) : (!nn.object<"Net">) -> !nn.int
  %d = nn.get_attr "count"(%self) : (!nn.object<"Net">) -> !nn.int
  nn.return %a, %b, %c, %d : !nn.int, !nn.int, !nn.int, !nn.int
}

// CHECK-LABEL: nn.func @only_unwritten_constants_leave_a_branch(
// CHECK-NEXT:    nn.constant [1, 2]
// CHECK-NEXT:    nn.if
// CHECK-NEXT:      nn.constant [3]
nn.func @only_unwritten_constants_leave_a_branch(%c: !nn.bool) {
  nn.if(%c) : (!nn.bool) -> () {
    %read = nn.constant [1, 2] : !nn.list<!nn.int>
    %written = nn.constant [3] : !nn.list<!nn.int>
    nn.op "aten::reverse"(%written) : (!nn.list<!nn.int>) -> ()
    nn.op "prim::Print"(%read) : (!nn.list<!nn.int>) -> ()
    nn.yield
  } else {
    nn.yield
  }
  nn.return
}

// CHECK-NOT: @never_called
nn.func private @never_called() {
  nn.return
}
