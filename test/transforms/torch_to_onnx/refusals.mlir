// RUN: nn-opt %s --split-input-file --verify-diagnostics -p convert-torch-to-onnx | filecheck %s

// CHECK:      error: cannot convert nn.initializer: only dense tensors are supported
// CHECK-NEXT:   %w = nn.initializer "w" = sparse((#nn.weight<f32[1] =
nn.func @main() {
  %w = nn.initializer "w" = sparse((#nn.weight<f32[1] = [1.0]>, #nn.weight<i64[1] = [0]>, [2]))
      : !nn.tensor<f32[2]>
  nn.return %w : !nn.tensor<f32[2]>
}

// -----

// CHECK:      error: there is no function to convert
nn.func private @hidden() {
  nn.return
}

// -----

// CHECK:      error: cannot convert nn.initializer: tensors of dtype string are not supported
// CHECK-NEXT:   %w = nn.initializer "w" = #nn.weight<string[1] =
nn.func @main() {
  %w = nn.initializer "w" = #nn.weight<string[1] = ["a"]> : !nn.tensor<string[1]>
  nn.return %w : !nn.tensor<string[1]>
}
