// RUN: xdsl-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect -p fix-inplace | filecheck %s

// CHECK-LABEL: nn.func @branch_reads(
// CHECK:         %[[NEW:.*]] = nn.op "aten::exp"(%z)
// CHECK:           nn.op "aten::sin"(%[[NEW]])
nn.func @branch_reads(%x: !nn.ref, %c: i1) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %q = nn.op "aten::exp_"(%z) : (!nn.ref) -> !nn.ref
  %r = scf.if %c -> (!nn.ref) {
    %w = nn.op "aten::sin"(%z) : (!nn.ref) -> !nn.ref
    scf.yield %w : !nn.ref
  } else {
    scf.yield %x : !nn.ref
  }
  nn.return %r : !nn.ref
}

// CHECK-LABEL: nn.func @branch_without_else_writes(
// CHECK:         %[[OUT:.*]] = scf.if %c -> (!nn.ref) {
// CHECK-NEXT:      %[[NEW:.*]] = nn.op "aten::neg"(%z)
// CHECK-NEXT:      scf.yield %[[NEW]]
// CHECK-NEXT:    } else {
// CHECK-NEXT:      scf.yield %z
// CHECK:         nn.return %[[OUT]]
nn.func @branch_without_else_writes(%x: !nn.ref, %c: i1) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  scf.if %c {
    %y = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
  }
  nn.return %z : !nn.ref
}

// CHECK-LABEL: nn.func @switch_writes(
// CHECK:         %[[OUT:.*]] = scf.index_switch %k -> !nn.ref
// CHECK:           scf.yield %z
// CHECK:           %[[NEW:.*]] = nn.op "aten::neg"(%z)
// CHECK-NEXT:      scf.yield %[[NEW]]
// CHECK:           scf.yield %z
// CHECK:         nn.return %[[OUT]]
nn.func @switch_writes(%x: !nn.ref, %k: index) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  scf.index_switch %k
  case 0 {
    scf.yield
  }
  case 1 {
    %y = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
    scf.yield
  }
  default {
    scf.yield
  }
  nn.return %z : !nn.ref
}

// CHECK-LABEL: nn.func @loop_keeps_one_type(
// CHECK:         %[[OUT:.*]] = scf.for {{.*}} iter_args(%[[OLD:.*]] = %z) -> (!nn.ref<f32[2]>)
// CHECK-NEXT:      %[[NEW:.*]] = nn.op "aten::zeros_like"(%[[OLD]],
// CHECK-NEXT:      %[[CAST:.*]] = nn.op "prim::unchecked_cast"(%[[NEW]])
// CHECK-NEXT:      scf.yield %[[CAST]] : !nn.ref<f32[2]>
// CHECK:         nn.return %[[OUT]]
nn.func @loop_keeps_one_type(%x: !nn.ref, %n: index) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref<f32[2]>
  scf.for %i = %n to %n step %n {
    %y = nn.op "aten::zero_"(%z) : (!nn.ref<f32[2]>) -> !nn.ref<f32[2]>
  }
  nn.return %z : !nn.ref<f32[2]>
}

// CHECK-LABEL: nn.func @both_regions_of_a_while_write(
// CHECK:         %[[OUT:.*]] = scf.while (%[[A:.*]] = %z)
// CHECK-NEXT:      %[[B:.*]] = nn.op "aten::neg"(%[[A]])
// CHECK-NEXT:      scf.condition(%c) %[[B]]
// CHECK:         ^{{.*}}(%[[C:[^ :]*]]{{ ?}}: !nn.ref):
// CHECK-NEXT:      %[[D:.*]] = nn.op "aten::exp"(%[[C]])
// CHECK-NEXT:      scf.yield %[[D]]
// CHECK:         nn.return %[[OUT]]
nn.func @both_regions_of_a_while_write(%x: !nn.ref, %c: i1) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  scf.while () : () -> () {
    %a = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
    scf.condition(%c)
  } do {
    %b = nn.op "aten::exp_"(%z) : (!nn.ref) -> !nn.ref
    scf.yield
  }
  nn.return %z : !nn.ref
}

// CHECK-LABEL: nn.func @unknown_region_reads_and_writes_its_own(
// CHECK:         %[[NEW:.*]] = nn.op "aten::exp"(%z)
// CHECK:           %w = nn.op "aten::sin"(%[[NEW]])
// CHECK-NEXT:      %[[OWN:.*]] = nn.op "aten::neg"(%w)
// CHECK-NEXT:      nn.yield %[[OWN]]
// CHECK:         nn.op "aten::cos"(%[[NEW]])
nn.func @unknown_region_reads_and_writes_its_own(%x: !nn.ref) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %q = nn.op "aten::exp_"(%z) : (!nn.ref) -> !nn.ref
  %r = nn.op "my::scope"() : () -> !nn.ref with() {
    %w = nn.op "aten::sin"(%z) : (!nn.ref) -> !nn.ref
    %v = nn.op "aten::neg_"(%w) : (!nn.ref) -> !nn.ref
    nn.yield %w : !nn.ref
  }
  %s = nn.op "aten::cos_"(%z) : (!nn.ref) -> !nn.ref
  nn.return %r, %z : !nn.ref, !nn.ref
}

// -----

// CHECK: error: cannot pass this write out of a region of my::scope
// CHECK: note: it is not known how this op runs its regions
nn.func @unknown_region_writes(%x: !nn.ref) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  nn.op "my::scope"() : () -> () with() {
    %v = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
    nn.yield
  }
  nn.return %z : !nn.ref
}

// -----

// CHECK: error: cannot pass this write out of a region of
nn.func @region_of_another_dialect_may_write_an_outer_tensor(%x: !nn.ref, %format: !nn.int) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  "my.scope"() ({
    %w = nn.op "aten::contiguous"(%z, %format) : (!nn.ref, !nn.int) -> !nn.ref
    %v = nn.op "aten::neg_"(%w) : (!nn.ref) -> !nn.ref
    "my.end"() : () -> ()
  }) : () -> ()
  nn.return %z : !nn.ref
}

// -----

// CHECK: error: cannot remove this write: what is written here also passes through my::scope
nn.func @unknown_op_is_yielded_a_written_tensor(%x: !nn.ref) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %r = nn.op "my::scope"() : () -> !nn.ref with() {
    nn.yield %z : !nn.ref
  }
  %v = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
  nn.return %r : !nn.ref
}

// -----

// CHECK: error: %z is kept here, and may be written afterwards
nn.func @future_may_read_later(%x: !nn.ref) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %r = nn.op "my::later"() : () -> !nn.opaque<"Future", !nn.ref> with() {
    %w = nn.op "aten::sin"(%z) : (!nn.ref) -> !nn.ref
    nn.yield %w : !nn.ref
  }
  %v = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
  nn.return %r : !nn.opaque<"Future", !nn.ref>
}

// -----

// CHECK: error: cannot remove this write: {{.*}} passes through builtin.unrealized_conversion_cast
nn.func @buffer_of_another_dialect(%x: !nn.ref) {
  %z = nn.op "aten::relu"(%x) : (!nn.ref) -> !nn.ref
  %m = builtin.unrealized_conversion_cast %z : !nn.ref to memref<2xf32>
  %v = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
  nn.return %m : memref<2xf32>
}
