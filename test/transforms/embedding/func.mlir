// RUN: not nn-opt %s -p canonicalize-names 2>&1 | filecheck %s
// RUN: not nn-opt %s -p convert-to-float16 2>&1 | filecheck %s
// RUN: not nn-opt %s -p convert-torch-to-onnx 2>&1 | filecheck %s
// RUN: not nn-opt %s -p 'extract-graph{outputs=y}' 2>&1 | filecheck %s
// RUN: not nn-opt %s -p fix-inplace 2>&1 | filecheck %s
// RUN: not nn-opt %s -p freeze-initializers 2>&1 | filecheck %s
// RUN: not nn-opt %s -p hoist-clones 2>&1 | filecheck %s
// RUN: not nn-opt %s -p infer-types 2>&1 | filecheck %s
// RUN: not nn-opt %s -p inline-calls 2>&1 | filecheck %s
// RUN: not nn-opt %s -p lift-constants 2>&1 | filecheck %s
// RUN: not nn-opt %s -p nn-freeze 2>&1 | filecheck %s
// RUN: not nn-opt %s -p nn-optimize 2>&1 | filecheck %s
// RUN: not nn-opt %s -p nn-simplify 2>&1 | filecheck %s
// RUN: not nn-opt %s -p 'resize-inputs{batch=2}' 2>&1 | filecheck %s
// RUN: not nn-opt %s -p verify-dominance 2>&1 | filecheck %s --check-prefix DOMINANCE

// Each pass refuses our ops in a func.func, or works on them: see also works.mlir.

// CHECK:     func.mlir:22:3: error: this pass works on the nn.func ops of a module, but this op is in a func.func
// DOMINANCE: func.mlir:22:3: error: the definition of %z does not dominate this use
func.func @main(%x: !nn.ref) -> !nn.ref {
  %y = nn.op "aten::neg_"(%z) : (!nn.ref) -> !nn.ref
  %z = nn.op "aten::sin"(%x) : (!nn.ref) -> !nn.ref
  func.return %y : !nn.ref
}
