// RUN: nn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK:      error: nn.func: a function must end with nn.return
// CHECK-NEXT: nn.func @f() {
nn.func @f() {
  nn.yield
}

// -----
// CHECK:      error: nn.if: the else branch: expected 1 value(s), found 0
// CHECK-NEXT: %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
    nn.yield %x : !nn.ref
  } else {
    nn.yield
  }
  nn.return
}

// -----
// CHECK:      error: nn.if: the then branch: value 0 is !nn.int, not !nn.ref
// CHECK-NEXT: %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.ref {
    nn.yield %n : !nn.int
  } else {
    nn.yield %x : !nn.ref
  }
  nn.return
}

// -----
// CHECK:      error: nn.if: a condition cannot have type !nn.str
// CHECK-NEXT: nn.if(%s) : (!nn.str) -> () {
nn.func @f(%s: !nn.str) {
  nn.if(%s) : (!nn.str) -> () {
    nn.yield
  } else {
    nn.yield
  }
  nn.return
}

// -----
// CHECK:      error: nn.loop: a loop body takes an index and a condition
// CHECK-NEXT: %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
      do(%i: !nn.int) {
    nn.yield %c, %x : !nn.bool, !nn.ref
  }
  nn.return
}

// -----
// CHECK:      error: nn.loop: the initial values: expected 0 value(s), found 1
// CHECK-NEXT: %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
      do(%i: !nn.int, %go: !nn.bool) {
    nn.yield %c, %x : !nn.bool, !nn.ref
  }
  nn.return
}

// -----
// CHECK:      error: nn.loop: the loop body: value 0 is !nn.int, not !nn.ref
// CHECK-NEXT: %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %r = nn.loop(%n, %c, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref
      do(%i: !nn.int, %go: !nn.bool, %a: !nn.ref) {
    nn.yield %c, %i : !nn.bool, !nn.int
  }
  nn.return
}

// -----
// CHECK:      error: nn.constant: 1.5 is not a constant of type !nn.int
// CHECK-NEXT: %k = nn.constant 1.5 : !nn.int
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %k = nn.constant 1.5 : !nn.int
  nn.return
}

// -----
// CHECK:      error: nn.constant: a f32[1] weight cannot have type !nn.tensor<i64[1]>
// CHECK-NEXT: %k = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.tensor<i64[1]>
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %k = nn.constant #nn.weight<f32[1] = [1.0]> : !nn.tensor<i64[1]>
  nn.return
}

// -----
// CHECK:      error: nn.initializer: an initializer holds a tensor
// CHECK-NEXT: %k = nn.initializer "k" = 1 : !nn.int
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %k = nn.initializer "k" = 1 : !nn.int
  nn.return
}

// -----
// CHECK:      error: nn.op: aten::relu has no overload 'twice'
// CHECK-NEXT: %y = nn.op "aten::relu.twice"(%x) : (!nn.ref) -> !nn.ref
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %y = nn.op "aten::relu.twice"(%x) : (!nn.ref) -> !nn.ref
  nn.return
}

// -----
// CHECK:      error: nn.op: the operands or results do not fit the schema aten::add.Tensor(
// CHECK-NEXT: %y = nn.op "aten::add.Tensor"(%x) : (!nn.ref) -> !nn.ref
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %y = nn.op "aten::add.Tensor"(%x) : (!nn.ref) -> !nn.ref
  nn.return
}

// -----
// CHECK:      error: nn.op: aten::relu_ writes operand 0, which is a tensor value
// CHECK-NEXT: %y = nn.op "aten::relu_"(%v) : (!nn.tensor) -> !nn.tensor
nn.func @f(%v: !nn.tensor) {
  %y = nn.op "aten::relu_"(%v) : (!nn.tensor) -> !nn.tensor
  nn.return
}

// -----
// CHECK:      error: !nn.list takes 1 type(s)
// CHECK-NEXT: nn.func @f(%l: !nn.list<!nn.int, !nn.int>) {
nn.func @f(%l: !nn.list<!nn.int, !nn.int>) {
  nn.return
}

// -----
// CHECK:      error: unknown element type f31
// CHECK-NEXT: %k = nn.constant #nn.weight<f31[1] = [1.0]> : !nn.tensor
nn.func @f(%x: !nn.ref, %c: !nn.bool, %n: !nn.int) {
  %k = nn.constant #nn.weight<f31[1] = [1.0]> : !nn.tensor
  nn.return
}
