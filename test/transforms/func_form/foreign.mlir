// RUN: not nn-opt %s -p convert-nn-to-func 2>&1 | filecheck %s

// CHECK: error: cannot convert scf.for: an op of another dialect must be pure, with one result and no region
nn.func @main() {
  %n = arith.constant 1 : index
  scf.for %i = %n to %n step %n {}
  nn.return
}
