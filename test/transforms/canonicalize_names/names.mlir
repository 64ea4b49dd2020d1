// RUN: xdsl-opt %s -p canonicalize-names --print-debuginfo | filecheck %s --check-prefix KEEP
// RUN: xdsl-opt %s -p 'canonicalize-names{keep-names=false}' --print-debuginfo | filecheck %s

// CHECK-LABEL: nn.func @dump_order(
// CHECK-SAME:    loc("name"("0"))
// CHECK:           nn.constant 1 {{.*}}"name"("2")
// CHECK:           nn.constant 2 {{.*}}"name"("3")
// CHECK:         } loc({{.*}}"name"("1")
// KEEP-LABEL:  nn.func @dump_order(%c:
// KEEP:            %one = nn.constant 1
// KEEP:            nn.constant 2 {{.*}}"name"("3")
nn.func @dump_order(%c: !nn.bool) {
  %r = nn.if(%c) : (!nn.bool) -> !nn.int {
    %one = nn.constant 1 : !nn.int
    nn.yield %one : !nn.int
  } else {
    %77 = nn.constant 2 : !nn.int loc("name"("77"))
    nn.yield %77 : !nn.int
  }
  nn.return %r : !nn.int
}

// The number 1 is an output's name, so no other value gets it.
// CHECK-LABEL: nn.func @interface_is_kept(%x:
// CHECK-SAME:    [inputs = ["x"], outputs = ["1"]]
// CHECK-NEXT:    nn.initializer "2"
// CHECK-NEXT:    "onnx::Add"{{.*}}"name"("1")
// KEEP:          nn.initializer "weight"
nn.func @interface_is_kept(%x: !nn.tensor) [inputs = ["x"], outputs = ["1"]] {
  %w = nn.initializer "weight" = #nn.weight<f32[1] = [2.0]> : !nn.tensor<f32[1]>
  %y = nn.op "onnx::Add"<18>(%x, %w) : (!nn.tensor, !nn.tensor<f32[1]>) -> !nn.tensor loc("name"("1"))
  nn.return %y : !nn.tensor
}
