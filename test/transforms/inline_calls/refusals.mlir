// RUN: nn-opt %s --disable-verify --split-input-file --verify-diagnostics -p inline-calls | filecheck %s

// CHECK:      error: recursive calls cannot be inlined: again -> again
// CHECK-NEXT:   nn.call @again(%n)
nn.func @main(%self: !nn.object<"Net">, %first: !nn.int) {
  nn.call @again(%first) : (!nn.int) -> ()
  nn.return
}
nn.func private @again(%n: !nn.int) {
  nn.call @again(%n) : (!nn.int) -> ()
  nn.return
}

// -----

// CHECK:      error: none has 0 argument(s), but the call has 1
// CHECK-NEXT:   nn.call @none(%n)
nn.func @main(%n: !nn.int) {
  nn.call @none(%n) : (!nn.int) -> ()
  nn.return
}
nn.func private @none() {
  nn.return
}

// -----

// CHECK:      error: none has 0 result(s), but the call has 1
// CHECK-NEXT:   %n = nn.call @none()
nn.func @main() {
  %n = nn.call @none() : () -> !nn.int
  nn.return
}
nn.func private @none() {
  nn.return
}

// -----

// CHECK:      error: the definition of %inner does not dominate this use
// CHECK-NEXT:   nn.return %inner : !nn.int
// CHECK:      note: %inner is defined here
// CHECK-NEXT:   %inner = nn.call @one()
nn.func @main(%self: !nn.object<"Net">, %c: !nn.bool) {
  nn.if(%c) : (!nn.bool) -> () {
    %inner = nn.call @one() : () -> !nn.int
    nn.yield
  } else {
    nn.yield
  }
  nn.return %inner : !nn.int
}
nn.func private @one() {
  %n = nn.constant 1 : !nn.int
  nn.return %n : !nn.int
}
