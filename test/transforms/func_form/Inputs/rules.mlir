// Identity(x) is x. This merges e-classes, and so the users that become equal.
pdl.pattern : benefit(1) {
  %t = pdl.type
  %x = pdl.operand : %t
  %kind = pdl.attribute = #nn.kind<"onnx::Identity">
  %root = pdl.operation "nn.op" (%x : !pdl.value) {"operator" = %kind} -> (%t : !pdl.type)
  pdl.rewrite %root {
    pdl.replace %root with (%x : !pdl.value)
  }
}

// onnx::Add commutes.
pdl.pattern : benefit(1) {
  %t = pdl.type
  %x = pdl.operand : %t
  %y = pdl.operand : %t
  %kind = pdl.attribute = #nn.kind<"onnx::Add">
  %root = pdl.operation "nn.op" (%x, %y : !pdl.value, !pdl.value) {"operator" = %kind} -> (%t : !pdl.type)
  pdl.rewrite %root {
    %new = pdl.operation "nn.op" (%y, %x : !pdl.value, !pdl.value) {"operator" = %kind} -> (%t : !pdl.type)
    pdl.replace %root with %new
  }
}

// onnx::Mul commutes.
pdl.pattern : benefit(1) {
  %t = pdl.type
  %x = pdl.operand : %t
  %y = pdl.operand : %t
  %kind = pdl.attribute = #nn.kind<"onnx::Mul">
  %root = pdl.operation "nn.op" (%x, %y : !pdl.value, !pdl.value) {"operator" = %kind} -> (%t : !pdl.type)
  pdl.rewrite %root {
    %new = pdl.operation "nn.op" (%y, %x : !pdl.value, !pdl.value) {"operator" = %kind} -> (%t : !pdl.type)
    pdl.replace %root with %new
  }
}

// aten::mul commutes.
pdl.pattern : benefit(1) {
  %t = pdl.type
  %x = pdl.operand : %t
  %y = pdl.operand : %t
  %kind = pdl.attribute = #nn.kind<"aten::mul">
  %root = pdl.operation "nn.op" (%x, %y : !pdl.value, !pdl.value) {"operator" = %kind} -> (%t : !pdl.type)
  pdl.rewrite %root {
    %new = pdl.operation "nn.op" (%y, %x : !pdl.value, !pdl.value) {"operator" = %kind} -> (%t : !pdl.type)
    pdl.replace %root with %new
  }
}
