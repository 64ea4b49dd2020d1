// RUN: nn-opt %s -p nn-simplify | filecheck %s

// CHECK-LABEL: nn.func @rank_is_known_after_a_check(
// CHECK:         "aten::dim"(%x)
// CHECK:         "prim::RaiseException"
// CHECK-NOT:     "aten::dim"
// CHECK:         nn.return %four :
nn.func @rank_is_known_after_a_check(%x: !nn.ref, %message: !nn.str) {
  %four = nn.constant 4 : !nn.int
  %none = nn.constant none : !nn.none
  %rank = nn.op "aten::dim"(%x) : (!nn.ref) -> !nn.int
  %differs = nn.op "aten::ne.int"(%rank, %four) : (!nn.int, !nn.int) -> !nn.bool
  nn.if(%differs) : (!nn.bool) -> () {
    nn.op "prim::RaiseException"(%message, %none) : (!nn.str, !nn.none) -> ()
    nn.yield
  } else {
    nn.yield
  }
  %y = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %later = nn.op "aten::dim"(%y) : (!nn.ref) -> !nn.int
  nn.return %later : !nn.int
}

// CHECK-LABEL: nn.func @a_check_is_made_once(
// CHECK:         "prim::RaiseException"
// CHECK-NOT:     nn.if
// CHECK:         nn.return
nn.func @a_check_is_made_once(%fails: !nn.bool, %message: !nn.str) {
  %none = nn.constant none : !nn.none
  nn.if(%fails) : (!nn.bool) -> () {
    nn.op "prim::RaiseException"(%message, %none) : (!nn.str, !nn.none) -> ()
    nn.yield
  } else {
    nn.yield
  }
  nn.if(%fails) : (!nn.bool) -> () {
    nn.op "prim::RaiseException"(%message, %none) : (!nn.str, !nn.none) -> ()
    nn.yield
  } else {
    nn.yield
  }
  nn.return
}
