// RUN: xdsl-opt %s --allow-unregistered-dialect -p nn-simplify | filecheck %s
// RUN: xdsl-opt %s --allow-unregistered-dialect -p nn-optimize,nn-freeze,canonicalize-names | filecheck %s --check-prefix ALL
// RUN: xdsl-opt %s --allow-unregistered-dialect -p lift-constants | filecheck %s --check-prefix LIFT

// CHECK-LABEL: nn.func @write_in_a_region_stops_merging(
// CHECK:         "aten::sin"(%z)
// CHECK:         "aten::neg_"(%z)
// CHECK:         "aten::sin"(%z)
// ALL:           %[[NEW:.*]] = scf.if
// ALL:           "aten::sin"(%[[NEW]])
nn.func @write_in_a_region_stops_merging(%x: !nn.ref, %c: i1) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %a = nn.op "aten::sin"(%z) : (!nn.ref) -> !nn.ref
  scf.if %c {
    %y = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
  }
  %b = nn.op "aten::sin"(%z) : (!nn.ref) -> !nn.ref
  %r = nn.op "aten::mul"(%a, %b) : (!nn.ref, !nn.ref) -> !nn.ref
  nn.return %r : !nn.ref
}

// CHECK-LABEL: nn.func @unknown_op_may_write_what_it_is_yielded(
// CHECK:         "aten::sin"(%z)
// CHECK:         "aten::sin"(%z)
nn.func @unknown_op_may_write_what_it_is_yielded(%x: !nn.ref) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %a = nn.op "aten::sin"(%z) : (!nn.ref) -> !nn.ref
  nn.op "my::scope"() : () -> () with() {
    nn.yield %z : !nn.ref
  }
  %b = nn.op "aten::sin"(%z) : (!nn.ref) -> !nn.ref
  %r = nn.op "aten::mul"(%a, %b) : (!nn.ref, !nn.ref) -> !nn.ref
  nn.return %r : !nn.ref
}

// CHECK-LABEL: nn.func @foreign_op_keeps_its_operand_type(
// CHECK:         "my.use"({{.*}}) : (!nn.ref) -> ()
nn.func @foreign_op_keeps_its_operand_type(%x: !nn.ref<f32[2]>) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref<f32[2]>) -> !nn.ref
  "my.use"(%z) : (!nn.ref) -> ()
  nn.return
}

// LIFT-LABEL: nn.func @constants_leave_only_known_regions(
// LIFT-NEXT:    nn.constant 1
// LIFT-NEXT:    scf.if
// LIFT-NEXT:      "my.isolated"
// LIFT-NEXT:        nn.constant 2
nn.func @constants_leave_only_known_regions(%c: i1) {
  scf.if %c {
    "my.isolated"() ({
      %two = nn.constant 2 : !nn.int
      "my.end"(%two) : (!nn.int) -> ()
    }) : () -> ()
    %one = nn.constant 1 : !nn.int
    "my.use"(%one) : (!nn.int) -> ()
    scf.yield
  }
  nn.return
}

// A function that holds none of our ops is no concern of our passes.
// CHECK-LABEL: func.func @other(
func.func @other(%n: i32) -> i32 {
  func.return %n : i32
}
