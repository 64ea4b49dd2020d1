// RUN: nn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: onnx::Rellu<18> is not an operator of ONNX; did you mean onnx::Relu?
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Rellu"<18>(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: did you mean ai.onnx.ml::Binarizer?
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Binarizer"<18>(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: does not exist at this opset: it comes with opset 20
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Gelu"<18>(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: it was removed in opset 10
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Upsample"<18>(%x, %x) : (!t, !t) -> !t
  nn.return
}

// -----

// CHECK: needs 2 operand(s) (A, B), not 1
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Add"<18>(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: needs at least 1 operand(s)
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Sum"<18>() : () -> !t
  nn.return
}

// -----

// CHECK: needs 1 or 3 result(s)
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y, %z = nn.op "onnx::BatchNormalization"<18>(%x, %x, %x, %x, %x) : (!t, !t, !t, !t, !t) -> (!t, !t)
  nn.return
}

// -----

// CHECK: cannot do without operand 1 (B)
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %n = nn.constant none : !nn.none
  %y = nn.op "onnx::Add"<18>(%x, %n) : (!t, !nn.none) -> !t
  nn.return
}

// -----

// CHECK: has no attribute axes; did you mean axis?
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Softmax"<18>[axes = 0](%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: has no attribute axes; at this opset it is operand 1
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::ReduceSum"<18>[axes = [0]](%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: needs the attribute axis
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Concat"<18>(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: needs float for attribute alpha, not int, as in alpha = 1.0
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Elu"<18>[alpha = 1](%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: has no such region as attribute body names
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Scan"<18>[body = region(0), num_scan_inputs = 1](%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: which must hold each of the axes [0, 1] once
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Transpose"<18>[perm = [0, 0]](%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: is out of range for an operand of rank 2
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Softmax"<18>[axis = 2](%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: gives i64 by its attributes, but its result is f32
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Cast"<18>[to = 7](%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: does not allow f32 for operand 0 (X), only bool
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Not"<18>(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: needs one type for operand 0 (A) and operand 1 (B), not f32 and i64
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %s = nn.op "onnx::Shape"<18>(%x) : (!t) -> !nn.unknown
  %n = nn.op "onnx::Neg"<18>(%s) : (!nn.unknown) -> !nn.unknown
  %y = nn.op "onnx::Add"<18>(%x, %n) : (!t, !nn.unknown) -> !t
  nn.return
}

// -----

// CHECK: aten::rellu is not an operator of PyTorch; did you mean aten::relu?
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "aten::rellu"(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: has no overload 'Tensr'; did you mean Tensor?
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "aten::add.Tensr"(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: no overload of aten::add fits; the nearest is aten::add.{{.*}}: no operand is given for other
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "aten::add"(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: dim cannot be !nn.tensor<f32[2, 3]>
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "aten::softmax"(%x, %x, %x) : (!t, !t, !t) -> !t
  nn.return
}

// -----

// CHECK: it gives 1 result(s), not 2
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y, %z = nn.op "aten::relu"(%x) : (!t) -> (!t, !t)
  nn.return
}

// -----

// CHECK: prim::ListConstruct is for an !nn.list, not
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "prim::ListConstruct"(%x) : (!t) -> !t
  nn.return
}

// -----

// CHECK: onnx::Add<99> needs at least 2 operand(s)
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %y = nn.op "onnx::Add"<99>(%x) : (!t) -> !t
  nn.return
}

// -----

// What the tables cannot know is let through.
// CHECK: nn.func @f
// CHECK: nn.return
!t = !nn.tensor<f32[2, 3]>
nn.func @f(%x: !t) {
  %a = nn.op "onnx::FromTheFuture"<99>(%x) : (!t) -> !t
  %e = nn.op "onnx::Relu"<99>[new = 1](%x, %x) : (!t, !t) -> !t
  %b = nn.op "com.example::Relu"<1>[any = 1](%x, %x) : (!t, !t) -> !t
  %c = nn.op "aten::_of_another_version"(%x) : (!t) -> !t
  %in_2_14 = nn.op "aten::_philox_key_fold_in"(%x, %x) : (!t, !t) -> !t
  %d = nn.op "onnx::Relu"<18>(%x) : (!t) -> !nn.tensor<f32[7]>
  nn.return
}

// -----

// CHECK: no overload of aten::_softmax fits
nn.func @f(%x: !nn.ref) {
  %y = nn.op "aten::_softmax"(%x) : (!nn.ref) -> !nn.ref
  nn.return
}

// -----

// CHECK: 1.0 is not a constant of type !nn.tensor
%c = "nn.constant"() <{literal = #nn.literal<1.0>}> : () -> !nn.tensor

// -----

// CHECK: no overload of aten::clone fits; {{.*}}: no operand is given for self
nn.func @f() {
  %y = nn.op "aten::clone"[memory_format = 0]() : () -> !nn.ref
  nn.return
}

// -----

// CHECK: prim::ConstantChunk needs an integer for attribute dim, not [0]
nn.func @f(%x: !nn.ref) {
  %y = nn.op "prim::ConstantChunk"[chunks = 1, dim = [0]](%x) : (!nn.ref) -> !nn.ref
  nn.return
}

// -----

// CHECK: prim::tolist needs 3 operand(s), not 1
nn.func @f(%x: !nn.ref) {
  %y = nn.op "prim::tolist"(%x) : (!nn.ref) -> !nn.list<!nn.int>
  nn.return
}
