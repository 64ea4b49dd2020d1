// RUN: xdsl-opt %s -p licm | filecheck %s

// CHECK-LABEL: nn.func @main
// CHECK-NEXT:    %safe = nn.op "onnx::Relu"
// CHECK-NEXT:    %fits = nn.op "onnx::Add"
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      %may_not_fit = nn.op "onnx::Add"
// CHECK-NEXT:      %may_be_stale = nn.op "onnx::Add"
// CHECK-NEXT:      %out_of_range = nn.op "onnx::Gather"
// CHECK-NEXT:      %by_zero = nn.op "onnx::Div"
// CHECK-NEXT:      %random = nn.op "onnx::RandomUniformLike"
!t = !nn.tensor<f32[2]>
!k = !nn.tensor<i64[2]>
!any = !nn.tensor<f32["n"]>
nn.func @main(%x: !t, %y: !any, %k: !k, %n: index) {
  scf.for %i = %n to %n step %n {
    %safe = nn.op "onnx::Relu"<18>(%y) : (!any) -> !t
    %fits = nn.op "onnx::Add"<18>(%x, %x) : (!t, !t) -> !t
    %may_not_fit = nn.op "onnx::Add"<18>(%x, %y) : (!t, !any) -> !t
    %may_be_stale = nn.op "onnx::Add"<18>(%x, %safe) : (!t, !t) -> !t
    %out_of_range = nn.op "onnx::Gather"<18>(%x, %k) : (!t, !k) -> !t
    %by_zero = nn.op "onnx::Div"<18>(%k, %k) : (!k, !k) -> !k
    %random = nn.op "onnx::RandomUniformLike"<18>(%x) : (!t) -> !t
  }
  nn.return
}
