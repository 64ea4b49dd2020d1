// RUN: nn-opt %s --split-input-file --parsing-diagnostics | filecheck %s

!t = !nn.tensor<f32[2]>
// CHECK-LABEL: nn.func @constants(
// CHECK-NEXT:    nn.constant 2 : !nn.int
// CHECK-NEXT:    nn.constant #nn.weight<f32[2] = [0.5, 0.5]> : !nn.tensor<f32[2]>
// CHECK-NEXT:    nn.constant #nn.weight<f32[2] = [1.0, -0.0]> : !nn.tensor<f32[2]>
// CHECK-NEXT:    nn.constant #nn.weight<f16[64, 64] = -inf> : !nn.tensor<f16[64, 64]>
// CHECK-NEXT:    nn.constant #nn.weight<string[2] = ["ab", "ab"]>
// CHECK-NEXT:    nn.constant #nn.weight<i64[0] = []>
// CHECK-NEXT:    nn.constant #nn.weight<u8[33] = bytes("010000{{0*}}01")>
// CHECK-NEXT:    nn.initializer "mask" = #nn.weight<bool[40] = true> : !nn.tensor<bool[40]>
// CHECK-NEXT:    nn.return %two, %halves : !nn.int, !nn.tensor<f32[2]>
nn.func @constants() {
  %two = nn.constant 2
  %halves = nn.constant 0.5 : !t
  %listed = nn.constant [1.0, -0.0] : !t
  %large = nn.constant #nn.weight<f16[64, 64] = -inf>
  %texts = nn.constant #nn.weight<string[2] = "ab">
  %empty = nn.constant #nn.weight<i64[0] = 7>
  %ends = nn.constant [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                       0, 0, 0, 0, 0, 0, 1] : !nn.tensor<u8[33]>
  %mask = nn.initializer "mask" = true : !nn.tensor<bool[40]>
  nn.return %two, %halves
}

// CHECK-LABEL: nn.func @torch_loop(
// CHECK-NEXT:    %r = nn.loop(%n, %go, %x) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref do(%i: !nn.int, %c: !nn.bool, %a: !nn.ref) {
// CHECK-NEXT:      nn.yield %go, %a : !nn.bool, !nn.ref
nn.func @torch_loop(%n: !nn.int, %go: !nn.bool, %x: !nn.ref) {
  %r = nn.loop(%i < %n, %c = %go, %a = %x) {
    nn.yield %go, %a
  }
  nn.return %r
}

// CHECK-LABEL: nn.func @omitted_condition_and_scan_output(
// CHECK:         -> (!nn.tensor<f32[2]>, !nn.tensor<f32[?, 2]>) do(%i: !nn.tensor<i64[]>, %c: !nn.tensor<bool[]>, %a: !nn.tensor<f32[2]>) {
nn.func @omitted_condition_and_scan_output(%n: !nn.tensor<i64[]>, %x: !t) {
  %none = nn.constant none
  %last, %all = nn.loop(%i < %n, %c = %none, %a = %x) -> (!t, !nn.tensor<f32[?, 2]>) {
    nn.yield %c, %a, %a
  }
  nn.return %all
}

// -----
// CHECK: error: this is not the content of a i64[2] tensor
%c = nn.constant 0.5 : !nn.tensor<i64[2]>

// -----
// CHECK: error: this is not the content of a bool[2] tensor
%c = nn.constant 0.5 : !nn.tensor<bool[2]>

// -----
// CHECK: error: a f32[1000000, 1000000] tensor is too large to fill with one element
%c = nn.constant #nn.weight<f32[1000000, 1000000] = 0.0>

// -----
// CHECK: error: expected ':' and the type of this constant
%c = nn.constant (1, 2)

// -----
// CHECK: error: %m is not defined here, so its type is not known
nn.func @f(%go: !nn.bool) {
  nn.loop(%i < %m, %c = %go) { nn.yield %go }
  nn.return
}

// -----
// CHECK: error: nn.loop takes a trip count and a condition
nn.func @f(%n: !nn.int) {
  nn.loop(%i < %n) { nn.yield }
  nn.return
}

// -----
// CHECK: nn.constant #nn.weight<f32[2] = [1.0, 1.0]> : !nn.ref<f32[2]>
// CHECK: nn.constant #nn.weight<string[2] = ["a", "a"]> : !nn.tensor<string[2]>
%writable = nn.constant 1.0 : !nn.ref<f32[2]>
%text = nn.constant "a" : !nn.tensor<string[2]>

// -----
// CHECK: error: to fill !nn.tensor<f32["n"]>, its dtype and sizes must be known
%c = nn.constant 1.0 : !nn.tensor<f32["n"]>

// -----
// CHECK: error: to fill !nn.tensor<f32[-1, -2]>, its dtype and sizes must be known
%c = nn.constant 1.0 : !nn.tensor<f32[-1, -2]>

// -----
// CHECK: error: the elements of bf16 cannot be listed: give them as bytes("...")
%c = nn.constant 1.0 : !nn.tensor<bf16[2]>
