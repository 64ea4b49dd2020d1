// RUN: nn-opt %s --split-input-file --verify-diagnostics -p 'nn-freeze{method=decode}' | filecheck %s

// CHECK:      error: there is no method decode; the module has forward
// CHECK-NEXT:   nn.func @forward(%self: !nn.object<"Net">)
nn.func @forward(%self: !nn.object<"Net">) {
  nn.return
}
