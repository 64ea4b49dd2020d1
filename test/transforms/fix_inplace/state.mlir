// RUN: nn-opt %s --split-input-file --verify-each -p fix-inplace | filecheck %s
// RUN: nn-opt %s --split-input-file --verify-each -p fix-inplace,fix-inplace | filecheck %s

// @count keeps its state to itself, and stays a call. @peek returns what it writes.
// CHECK-LABEL: nn.func @forward(
// CHECK:         nn.call @count(
// CHECK-NOT:     nn.call
// CHECK:         nn.op "aten::copy_"
// CHECK-LABEL: nn.func private @count(
// CHECK:         %[[NEW:.*]] = nn.op "aten::neg"
// CHECK:         nn.op "aten::copy_"(%{{.*}}, %[[NEW]],
// CHECK-NOT:   nn.func
!net = !nn.object<"Net">
!part = !nn.object<"Part">
builtin.module attributes {nn.code = #nn.literal<{"classes": {"Part": "class Part(Module):\0A"},
    "methods": {}, "functions": {}, "constants": [{}], "extra_files": {}}>} {
  nn.func @forward(%self: !net) [class = "Net"] {
    %part = nn.get_attr "part"(%self) : (!net) -> !part
    %other = nn.get_attr "other"(%self) : (!net) -> !part
    nn.call @count(%part) : (!part) -> ()
    %seen = nn.call @peek(%other) : (!part) -> !nn.ref
    nn.return %seen : !nn.ref
  }
  nn.func private @count(%self: !part) [class = "Part"] {
    %a = nn.get_attr "a"(%self) : (!part) -> !nn.ref
    %new = nn.op "aten::neg_"(%a) : (!nn.ref) -> !nn.ref
    nn.return
  }
  nn.func private @peek(%self: !part) [class = "Part"] {
    %b = nn.get_attr "b"(%self) : (!part) -> !nn.ref
    %new = nn.op "aten::neg_"(%b) : (!nn.ref) -> !nn.ref
    nn.return %b : !nn.ref
  }
}

// -----

// A flag goes through the loop, and says whether any iteration wrote.
// CHECK-LABEL: nn.func @sometimes(
// CHECK:         %{{.*}}, %[[WROTE:.*]] = nn.loop(
// CHECK:         nn.if(%[[WROTE]])
// CHECK-NEXT:      nn.op "aten::copy_"(%a,
!net = !nn.object<"Net">
nn.func @sometimes(%self: !net, %n: !nn.int, %go: !nn.bool) {
  nn.loop(%n, %go) : (!nn.int, !nn.bool) -> () do(%i: !nn.int, %running: !nn.bool) {
    %a = nn.get_attr "a"(%self) : (!net) -> !nn.ref
    %new = nn.op "aten::neg_"(%a) : (!nn.ref) -> !nn.ref
    nn.yield %go : !nn.bool
  }
  nn.return
}

// -----

// An attribute is threaded through another dialect's branch, and read in an unknown region.
// CHECK-LABEL: nn.func @embedded(
// CHECK:         %[[CALLS:.*]] = scf.if
// CHECK:         "test.op"(%[[CALLS]])
// CHECK:         nn.set_attr "calls"(%self, %[[CALLS]])
!net = !nn.object<"Net">
nn.func @embedded(%self: !net, %c: i1, %n: !nn.int) {
  scf.if %c {
    nn.set_attr "calls"(%self, %n) : (!net, !nn.int) -> ()
  }
  "test.op"() ({
    %calls = nn.get_attr "calls"(%self) : (!net) -> !nn.int
    "test.op"(%calls) : (!nn.int) -> ()
    "test.termop"() : () -> ()
  }) : () -> ()
  nn.return
}
