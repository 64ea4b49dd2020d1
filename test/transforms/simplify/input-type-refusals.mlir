// RUN: nn-opt %s --split-input-file --verify-diagnostics -p 'nn-simplify{input-types="x:f32[2]","f32[3]"}' | filecheck %s

// One type is given by name, and one for the second input.

// CHECK:      error: input types are given, but there is no public function
nn.func private @hidden() {
  nn.return
}

// -----

// CHECK:      error: there is no input 'x'; the inputs are: a, b
// CHECK-NEXT:   nn.func @main(%a: !nn.ref, %b: !nn.ref)
nn.func @main(%a: !nn.ref, %b: !nn.ref) {
  nn.return
}

// -----

// CHECK:      error: there is no input at position 1; the inputs are: x
// CHECK-NEXT:   nn.func @main(%x: !nn.ref)
nn.func @main(%x: !nn.ref) {
  nn.return
}

// -----

// CHECK:      error: the type of input 'x' is given twice
// CHECK-NEXT:   nn.func @main(%first: !nn.ref, %x: !nn.ref)
nn.func @main(%first: !nn.ref, %x: !nn.ref) {
  nn.return
}

// -----

// CHECK:      error: input 'x' has type int, which does not fit f32[2]
// CHECK-NEXT:   nn.func @main(%x: !nn.int, %y: !nn.ref)
nn.func @main(%x: !nn.int, %y: !nn.ref) {
  nn.return
}

// -----

// CHECK:      error: the default of 'x' does not fit 'x:f32[2]'
// CHECK-NEXT:   nn.func @main(%x: !nn.tensor, %y: !nn.tensor)
nn.func @main(%x: !nn.tensor, %y: !nn.tensor)
    [inputs = ["x", "y"], defaults = {"x": #nn.weight<f32[1] = [1.0]>}] {
  nn.return
}
