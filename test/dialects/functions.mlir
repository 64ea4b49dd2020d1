// RUN: nn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK:      error: nn.call: the module has no function 'helpr'; did you mean 'helper'?
// CHECK-NEXT: nn.call @helpr()
nn.func @main() {
  nn.call @helpr() : () -> ()
  nn.return
}
nn.func private @helper() { nn.return }

// -----
// CHECK: error: nn.call: inner is a builtin.module, not a function
nn.func @main() {
  nn.call @inner() : () -> ()
  nn.return
}
builtin.module @inner {}

// -----
// CHECK: error: nn.call: f has 1 argument(s), but the call has 0
nn.func @main() {
  nn.call @f() : () -> ()
  nn.return
}
nn.func private @f(%n: !nn.int) { nn.return }

// -----
// CHECK: error: nn.call: argument 0 of f is !nn.int, but the call has !nn.ref
nn.func @main(%x: !nn.ref) {
  nn.call @f(%x) : (!nn.ref) -> ()
  nn.return
}
func.func private @f(!nn.int)

// -----
// CHECK: error: nn.call: result 0 of f is !nn.tensor<f32[2]>, but the call has !nn.tensor<i64[2]>
nn.func @main(%x: !nn.tensor<f32[2]>) {
  %y = nn.call @f(%x) : (!nn.tensor<f32[2]>) -> !nn.tensor<i64[2]>
  nn.return
}
nn.func private @f(%x: !nn.tensor<f32[2]>) { nn.return %x }

// -----
// CHECK: error: nn.call: f has no 'alhpa' in its entry 'attributes'; did you mean 'alpha'?
nn.func @main() {
  nn.call @f[alhpa = 1.0]() : () -> ()
  nn.return
}
nn.func private @f() [domain = "d", name = "f", attributes = {"alpha": none}] { nn.return }

// -----
// CHECK: error: nn.func: a function must end with nn.return
nn.func @main() {
  nn.call @f() : () -> ()
  nn.return
}
nn.func private @f() {}

// -----
// CHECK: error: nn.func: a function has no entry 'input'; did you mean 'inputs'?
nn.func @f(%x: !nn.ref) [input = ["x"]] { nn.return }

// -----
// CHECK: error: nn.func: the entry 'inputs' must be a list of names
nn.func @f(%x: !nn.ref) [inputs = "x"] { nn.return }

// -----
// CHECK: error: nn.func: the entry 'opsets' must be a dict of versions by domain
nn.func @f() [opsets = {"": "18"}] { nn.return }

// -----
// CHECK: error: nn.func: the entry 'inputs' has 2 item(s), but there are 1 argument(s)
nn.func @f(%x: !nn.ref) [inputs = ["x", "y"]] { nn.return }

// -----
// CHECK: error: nn.func: the entry 'outputs' has 2 item(s), but there are 1 result(s)
nn.func @f(%x: !nn.tensor) [outputs = ["y", "z"]] { nn.return %x }

// -----
// CHECK: error: nn.func: the entry 'inputs' has 'x' 2 times
nn.func @f(%x: !nn.ref, %y: !nn.ref) [inputs = ["x", "x"]] { nn.return }

// -----
// CHECK: error: nn.func: 'scael' is in the entry 'defaults', but not in 'inputs'; did you mean 'scale'?
nn.func @f(%x: !nn.int) [inputs = ["scale"], defaults = {"scael": 1}] { nn.return }

// -----
// CHECK: nn.func @own_key() [reviewed = true]
nn.func @own_key() [reviewed = true] { nn.return }

// -----
// onnxruntime runs this: an omitted input, a stale type and an attribute that is not declared.
// CHECK: nn.func @lenient(
builtin.module attributes {nn.onnx = #nn.literal<{"ir_version": 10}>} {
  nn.func @lenient(%x: !nn.tensor<f32[2]>) {
    %y = nn.call @f[beta = 1.0](%x) : (!nn.tensor<f32[2]>) -> !nn.tensor<f32[2]>
    nn.return %y
  }
  nn.func private @f(%a: !nn.tensor<i64[2]>, %b: !nn.unknown) [domain = "d", name = "f"] {
    nn.return %a
  }
}

// -----
// CHECK: error: nn.func: the entries must be a dict of values by name
"nn.func"() <{sym_name = "f", entries = #nn.literal<3>}> ({ nn.return }) : () -> ()
