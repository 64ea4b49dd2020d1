// RUN: xdsl-opt %s -p lift-constants | filecheck %s
// RUN: xdsl-opt %s -p 'lift-constants{scope=local}' | filecheck %s --check-prefix LOCAL

// CHECK-LABEL: nn.func @pooled_at_the_top(
// CHECK-NEXT:    %one = nn.constant 1 : !nn.int
// CHECK-NEXT:    %zero = nn.constant 0.0 : !nn.float
// CHECK-NEXT:    %minus = nn.constant -0.0 : !nn.float
// CHECK-NEXT:    %true = nn.constant true : !nn.bool
// CHECK-NEXT:    nn.if(%c)
// CHECK-NEXT:      nn.yield %one :
// CHECK-NEXT:    } else {
// CHECK-NEXT:      nn.yield %one :
// LOCAL-LABEL: nn.func @pooled_at_the_top(
// LOCAL:         nn.if(%c)
// LOCAL-NEXT:      %one = nn.constant 1
// LOCAL:           %again = nn.constant 1
nn.func @pooled_at_the_top(%c: !nn.bool) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.int {
    %one = nn.constant 1 : !nn.int
    nn.yield %one : !nn.int
  } else {
    %again = nn.constant 1 : !nn.int
    nn.yield %again : !nn.int
  }
  %zero = nn.constant 0.0 : !nn.float
  %minus = nn.constant -0.0 : !nn.float
  %true = nn.constant true : !nn.bool
  nn.return %r, %zero, %minus, %true : !nn.int, !nn.float, !nn.float, !nn.bool
}

// CHECK-LABEL: nn.func @only_unwritten_tensors_are_shared(
// CHECK:         nn.op "aten::t"(%written)
// CHECK:         nn.op "aten::mul.Tensor"(%a, %a)
// CHECK-NEXT:    nn.return %y, %returned :
nn.func @only_unwritten_tensors_are_shared() {
  %written = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.ref
  %a = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.ref
  %b = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.ref
  %returned = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.ref
  %view = nn.op "aten::t"(%written) : (!nn.ref) -> !nn.ref
  %negated = nn.op "aten::neg_"(%view) : (!nn.ref) -> !nn.ref
  %y = nn.op "aten::mul"(%a, %b) : (!nn.ref, !nn.ref) -> !nn.ref
  nn.return %y, %returned : !nn.ref, !nn.ref
}

// CHECK-LABEL: nn.func @written_list_stays_in_its_loop(
// CHECK-NEXT:    %outer = nn.constant [1]
// CHECK-NEXT:    nn.loop
// CHECK-NEXT:      %inner = nn.constant [1]
nn.func @written_list_stays_in_its_loop(%n: !nn.int, %c: !nn.bool) {
  %outer = nn.constant [1] : !nn.list<!nn.int>
  nn.loop(%n, %c) : (!nn.int, !nn.bool) -> () do(%i: !nn.int, %go: !nn.bool) {
    %inner = nn.constant [1] : !nn.list<!nn.int>
    %longer = nn.op "aten::append"(%inner, %i) : (!nn.list<!nn.int>, !nn.int) -> !nn.list<!nn.int>
    nn.yield %c : !nn.bool
  }
  nn.return
}

// CHECK-LABEL: nn.func @identity_is_seen(
// CHECK:         nn.op "aten::__is__"(%a, %b)
// CHECK:         nn.op "aten::__is__"(%p, %q)
nn.func @identity_is_seen() {
  %a = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.ref
  %b = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.ref
  %same = nn.op "aten::__is__"(%a, %b) : (!nn.ref, !nn.ref) -> !nn.bool
  %p = nn.constant [1] : !nn.list<!nn.int>
  %q = nn.constant [1] : !nn.list<!nn.int>
  %also = nn.op "aten::__is__"(%p, %q) : (!nn.list<!nn.int>, !nn.list<!nn.int>) -> !nn.bool
  nn.return %same, %also : !nn.bool, !nn.bool
}

// CHECK-LABEL: nn.func @elided_data_may_differ(
// CHECK:         nn.op "aten::mul.Tensor"(%a, %b)
nn.func @elided_data_may_differ() {
  %a = nn.constant elided("<Tensor>") : !nn.ref
  %b = nn.constant elided("<Tensor>") : !nn.ref
  %y = nn.op "aten::mul"(%a, %b) : (!nn.ref, !nn.ref) -> !nn.ref
  nn.return %y : !nn.ref
}
