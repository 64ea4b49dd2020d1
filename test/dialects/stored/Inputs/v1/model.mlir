builtin.module attributes {nn.onnx = #nn.literal<{"ir_version": 10, "opsets": {"": 18, "local": 1}, "producer_name": "tests", "producer_version": "1", "model_version": 2, "notes": [("doc", "A model."), ("meta:licence", "none")]}>} {
  nn.func @main(%x: !nn.tensor<f32["batch", 2]> loc(fused["name"("x"), "model.onnx":0:0, "note:value 'x' doc"("The rows.")]), %n: !nn.tensor<i64[]> loc(fused["name"("n"), "model.onnx":0:0]), %flag: !nn.tensor<bool[]> loc(fused["name"("flag"), "model.onnx":0:0]), %bias: !nn.tensor<f32[2]> loc(fused["name"("bias"), "model.onnx":0:0])) [inputs = ["x", "n", "flag", "bias"], outputs = ["y", "steps", "sums", "picked"], output_types = [!nn.tensor<f32[2]>, !nn.tensor<f32[?, 2]>, !nn.tensor<f32["batch", 2]>, !nn.tensor<f32[]>], defaults = {"bias": #nn.weight<f32[2] = [0.5, 1.5]>}, notes = [("graph", "model"), ("value 'x' doc", "The rows.")]] {
    %at = nn.initializer "at" = #nn.weight<i64[] = [299]> : !nn.tensor<i64[]> loc(fused["name"("at"), "model.onnx":0:0])
    %table = nn.initializer "table" = #nn.weight<f32[300] = file(["model.mlir.data", 64, 1200, "8e039b89000004f0"])> : !nn.tensor<f32[300]> loc(fused["name"("table"), "model.onnx":0:0])
    %last, %sums = nn.op "onnx::Scan"<18>[num_scan_inputs = 1, body = region(0)](%bias, %x) : (!nn.tensor<f32[2]>, !nn.tensor<f32["batch", 2]>) -> (!nn.unknown, !nn.tensor<f32["batch", 2]>) with(%sum: !nn.tensor<f32[2]> loc(fused["name"("sum"), "model.onnx":0:0]), %row: !nn.tensor<f32[2]> loc(fused["name"("row"), "model.onnx":0:0])) {
      %next = nn.op "onnx::Add"<18>(%sum, %row) : (!nn.tensor<f32[2]>, !nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> loc(fused["name"("next"), "model.onnx":0:0])
      %each = nn.op "onnx::Identity"<18>(%next) : (!nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> loc(fused["name"("each"), "model.onnx":0:0])
      nn.yield %next, %each : !nn.tensor<f32[2]>, !nn.tensor<f32[2]> attributes {nn.output_types = #nn.literal<[!nn.tensor<f32[2]>, !nn.tensor<f32[2]>]>} loc(fused["model.onnx":0:0, "note:graph"("add")])
    } loc(fused["name"("last"), "name"("sums"), "model.onnx":0:0, "node"("scan"), "note:doc"("Running sums.")])
    %0 = nn.constant none : !nn.none loc(unknown)
    %looped, %steps = nn.loop(%n, %0, %last) : (!nn.tensor<i64[]>, !nn.none, !nn.unknown) -> (!nn.unknown, !nn.tensor<f32[?, 2]>) do(%i: !nn.tensor<i64[]> loc(fused["name"("i"), "model.onnx":0:0]), %go: !nn.tensor<bool[]> loc(fused["name"("go"), "model.onnx":0:0]), %acc: !nn.tensor<f32[2]> loc(fused["name"("acc"), "model.onnx":0:0])) {
      %again = nn.op "onnx::Identity"<18>(%go) : (!nn.tensor<bool[]>) -> !nn.tensor<bool[]> loc(fused["name"("again"), "model.onnx":0:0])
      %grown = nn.call @"local::Scale"[by = 2.0](%acc) : (!nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> loc(fused["name"("grown"), "model.onnx":0:0])
      %step = nn.op "onnx::Neg"<18>(%grown) : (!nn.tensor<f32[2]>) -> !nn.tensor<f32[2]> loc(fused["name"("step"), "model.onnx":0:0])
      nn.yield %again, %grown, %step : !nn.tensor<bool[]>, !nn.tensor<f32[2]>, !nn.tensor<f32[2]> loc(fused["model.onnx":0:0, "note:graph"("turn")])
    } loc(fused["name"("looped"), "name"("steps"), "model.onnx":0:0])
    %y = nn.if(%flag) : (!nn.tensor<bool[]>) -> !nn.tensor<f32[2]> {
      %a = nn.call @"local::Scale"(%looped) : (!nn.unknown) -> !nn.tensor<f32[2]> loc(fused["name"("a"), "model.onnx":0:0])
      nn.yield %a : !nn.tensor<f32[2]> loc(fused["model.onnx":0:0, "note:graph"("yes")])
    } else {
      %b = nn.op "onnx::Neg"<18>(%looped) : (!nn.unknown) -> !nn.tensor<f32[2]> loc(fused["name"("b"), "model.onnx":0:0])
      nn.yield %b : !nn.tensor<f32[2]> loc(fused["model.onnx":0:0, "note:graph"("no")])
    } loc(fused["name"("y"), "model.onnx":0:0])
    %picked = nn.op "onnx::Gather"<18>(%table, %at) : (!nn.tensor<f32[300]>, !nn.tensor<i64[]>) -> !nn.tensor<f32[]> loc(fused["name"("picked"), "model.onnx":0:0])
    nn.return %y, %steps, %sums, %picked : !nn.tensor<f32[2]>, !nn.tensor<f32[?, 2]>, !nn.tensor<f32["batch", 2]>, !nn.tensor<f32[]> loc("model.onnx":0:0)
  } loc("model.onnx":0:0)
  nn.func private @"local::Scale"(%v: !nn.unknown loc(fused["name"("v"), "model.onnx":0:0])) [domain = "local", name = "Scale", opsets = {"": 18}, attributes = {"by": 3.0}] {
    %factor = nn.op "onnx::Constant"<18>[value_float = ref(("by", "float"))]() : () -> !nn.unknown loc(fused["name"("factor"), "model.onnx":0:0])
    %w = nn.op "onnx::Mul"<18>(%v, %factor) : (!nn.unknown, !nn.unknown) -> !nn.unknown loc(fused["name"("w"), "model.onnx":0:0])
    nn.return %w : !nn.unknown loc("model.onnx":0:0)
  } loc("model.onnx":0:0)
} loc(unknown)
