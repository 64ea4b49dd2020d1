builtin.module {
  nn.func @main(%x.1: !nn.ref<f32[2], strides = [1], requires_grad = false, device = "cpu"> loc(fused["name"("x.1"), "graph.torchscript":1:1]), %n.1: !nn.int loc(fused["name"("n.1"), "graph.torchscript":2:7]), %flag.1: !nn.bool loc(fused["name"("flag.1"), "graph.torchscript":3:7])) {
    %0 = nn.constant true : !nn.bool loc(fused["name"("3"), "graph.torchscript":4:3])
    %1 = nn.constant 1 : !nn.int loc(fused["name"("4"), "graph.torchscript":5:3])
    %2 = nn.constant none : !nn.none loc(fused["name"("5"), "graph.torchscript":6:3])
    %half = nn.constant 0.5 : !nn.float loc(fused["name"("half"), "graph.torchscript":7:3])
    %label = nn.constant "a \22b\22" : !nn.str loc(fused["name"("label"), "graph.torchscript":8:3])
    %sizes = nn.constant [2, 1] : !nn.list<!nn.int> loc(fused["name"("sizes"), "graph.torchscript":9:3])
    %y.1 = nn.op "aten::clone"(%x.1, %2) : (!nn.ref<f32[2], strides = [1], requires_grad = false, device = "cpu">, !nn.none) -> !nn.ref loc(fused["name"("y.1"), "graph.torchscript":10:3, "source"("graph.py:3:8"), "scope"("__module.copy")])
    %y = nn.loop(%n.1, %0, %y.1) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref do(%i: !nn.int loc(fused["name"("i"), "graph.torchscript":12:5]), %3: !nn.bool loc(unknown), %y.2: !nn.ref loc(fused["name"("y.2"), "graph.torchscript":12:5])) {
      %y.5 = nn.if(%flag.1) : (!nn.bool) -> !nn.ref {
        %y.3 = nn.op "aten::add_.Tensor"(%y.2, %x.1, %1) : (!nn.ref, !nn.ref<f32[2], strides = [1], requires_grad = false, device = "cpu">, !nn.int) -> !nn.ref loc(fused["name"("y.3"), "graph.torchscript":15:11, "source"("graph.py:6:12")])
        nn.yield %y.3 : !nn.ref loc("graph.torchscript":16:11)
      } else {
        %y.4 = nn.op "aten::mul.Scalar"(%y.2, %half) : (!nn.ref, !nn.float) -> !nn.ref loc(fused["name"("y.4"), "graph.torchscript":18:11, "source"("graph.py:8:16")])
        nn.yield %y.4 : !nn.ref loc("graph.torchscript":19:11)
      } loc(fused["name"("y.5"), "graph.torchscript":13:7, "source"("graph.py:5:8")])
      nn.yield %0, %y.5 : !nn.bool, !nn.ref loc("graph.torchscript":20:7)
    } loc(fused["name"("y"), "graph.torchscript":11:3, "source"("graph.py:4:4")])
    %z = nn.op "aten::view"(%y, %sizes) : (!nn.ref, !nn.list<!nn.int>) -> !nn.ref loc(fused["name"("z"), "graph.torchscript":21:3])
    %out = nn.op "prim::TupleConstruct"(%z, %label) : (!nn.ref, !nn.str) -> !nn.tuple<!nn.ref, !nn.str> loc(fused["name"("out"), "graph.torchscript":22:3])
    nn.return %out : !nn.tuple<!nn.ref, !nn.str> loc("graph.torchscript":23:3)
  } loc("graph.torchscript":1:1)
} loc(unknown)
