// RUN: nn-opt %s -p convert-nn-to-func --verify-each | filecheck %s
// RUN: nn-opt %s -p convert-nn-to-func -o %t.flat.mlir && nn-opt %t.flat.mlir -p convert-func-to-nn -o %t.back.mlir
// RUN: nn-opt %s -o %t.mlir && diff %t.mlir %t.back.mlir
// RUN: nn-opt %s -p 'convert-nn-to-func,eqsat-create-eclasses,eqsat-add-costs{default=1},eqsat-extract,convert-func-to-nn' | filecheck %s --check-prefix KEPT

// CHECK:      func.func private @branch.region0(%[[X:.*]]: !nn.tensor) -> !nn.tensor attributes {nn.region}
// CHECK-NEXT:   nn.op "onnx::Neg"<18>(%[[X]])
// CHECK:      func.func @branch({{.*}} attributes {nn.entries = #nn.literal<{"inputs": ["x", "c"]}>}
// CHECK-NEXT:   %[[IF:.*]] = "nn_flat.sealed"(%c, %x, %x) <{op = "nn.if", held = {}, bodies = [@branch.region0, @branch.region1]
// CHECK-NEXT:   %y = "nn_flat.part"(%[[IF]])
// CHECK-NEXT:   func.return %y :
nn.func @branch(%x: !nn.tensor, %c: !nn.tensor<bool[]>) [inputs = ["x", "c"]] {
  %y = nn.if(%c) : (!nn.tensor<bool[]>) -> !nn.tensor {
    %n = nn.op "onnx::Neg"<18>(%x) : (!nn.tensor) -> !nn.tensor
    nn.yield %n
  } else {
    nn.yield %x
  }
  nn.return %y
}

// CHECK-LABEL: func.func @effects(
// CHECK-NEXT:    %[[WRITE:.*]] = "nn_flat.sealed"(%x) {{.*}}aten::relu_
// CHECK:         %[[READ:.*]] = "nn_flat.sealed"(%x, %[[WRITE]]) {{.*}}aten::dim
// CHECK:         func.return {nn.keeps_effects} %rank, %[[READ]] :
// KEPT-LABEL:  nn.func @effects(
// KEPT-NEXT:     nn.op "aten::relu_"(%x)
// KEPT-NEXT:     nn.op "aten::dim"(%x)
nn.func @effects(%x: !nn.ref) {
  %unused = nn.op "aten::relu_"(%x) : (!nn.ref) -> !nn.ref
  %rank = nn.op "aten::dim"(%x) : (!nn.ref) -> !nn.int
  nn.return %rank
}

// CHECK-LABEL: func.func @nothing_writes(
// CHECK-NEXT:    nn.op "aten::dim"(%x)
nn.func @nothing_writes(%x: !nn.ref) {
  %rank = nn.op "aten::dim"(%x) : (!nn.ref) -> !nn.int
  nn.return %rank
}
