// RUN: not nn-opt %s -p 'nn-simplify{input-types="x:f32[2"}' 2> %t
// RUN: not nn-opt %s -p 'nn-simplify{input-types="x:f32[2 3]"}' 2>> %t
// RUN: not nn-opt %s -p 'nn-simplify{input-types="x:f32[-1]"}' 2>> %t
// RUN: not nn-opt %s -p 'nn-simplify{input-types="x:list<int,int>"}' 2>> %t
// RUN: not nn-opt %s -p 'nn-simplify{input-types="x:float32"}' 2>> %t
// RUN: not nn-opt %s -p 'nn-simplify{input-types="x:f32[2]]"}' 2>> %t
// RUN: filecheck %s < %t

// CHECK:      error: cannot read the input type 'x:f32[2': it ends too early
// CHECK-NEXT: error: cannot read the input type 'x:f32[2 3]': expected ',' or ']', found '3'
// CHECK-NEXT: error: cannot read the input type 'x:f32[-1]': expected a size, a name or '?', found
// CHECK-NEXT: error: cannot read the input type 'x:list<int,int>': list takes one type
// CHECK-NEXT: error: cannot read the input type 'x:float32': 'float32' is no element type; try f32,
// CHECK-NEXT: error: cannot read the input type 'x:f32[2]]': unexpected ']'
nn.func @main(%x: !nn.ref) {
  nn.return %x : !nn.ref
}
