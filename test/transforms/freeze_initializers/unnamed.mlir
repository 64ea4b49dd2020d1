// RUN: nn-opt %s -p freeze-initializers --verify-each -t onnxtxt | filecheck %s
// RUN: nn-opt %s -p 'extract-graph{outputs=y}' --verify-each -t onnxtxt | filecheck %s

// Inputs that have no names all stay.
// CHECK:      main (float[2] input_1, float[2] input_2) => (float[2] y)
// CHECK-NEXT:   y = Sub (input_1, input_2)
nn.func @main(%0: !nn.tensor<f32[2]>, %1: !nn.tensor<f32[2]>) {
  %y = nn.op "onnx::Sub"<18>(%0, %1) : (!nn.tensor<f32[2]>, !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]>
  nn.return %y : !nn.tensor<f32[2]>
}
