"builtin.module"() ({
  "nn.func"() <{sym_name = "main"}> ({
  ^bb0(%0: !nn.ref<f32[2], strides = [1], requires_grad = false, device = "cpu"> loc(fused["name"("x.1"), "graph.torchscript":1:1]), %1: !nn.int loc(fused["name"("n.1"), "graph.torchscript":2:7]), %2: !nn.bool loc(fused["name"("flag.1"), "graph.torchscript":3:7])):
    %3 = "nn.constant"() <{literal = #nn.literal<true>}> : () -> !nn.bool loc(fused["name"("3"), "graph.torchscript":4:3])
    %4 = "nn.constant"() <{literal = #nn.literal<1>}> : () -> !nn.int loc(fused["name"("4"), "graph.torchscript":5:3])
    %5 = "nn.constant"() <{literal = #nn.literal<none>}> : () -> !nn.none loc(fused["name"("5"), "graph.torchscript":6:3])
    %6 = "nn.constant"() <{literal = #nn.literal<0.5>}> : () -> !nn.float loc(fused["name"("half"), "graph.torchscript":7:3])
    %7 = "nn.constant"() <{literal = #nn.literal<"a \22b\22">}> : () -> !nn.str loc(fused["name"("label"), "graph.torchscript":8:3])
    %8 = "nn.constant"() <{literal = #nn.literal<[2, 1]>}> : () -> !nn.list<!nn.int> loc(fused["name"("sizes"), "graph.torchscript":9:3])
    %9 = "nn.op"(%0, %5) <{operator = #nn.operator<"aten::clone">}> : (!nn.ref<f32[2], strides = [1], requires_grad = false, device = "cpu">, !nn.none) -> !nn.ref loc(fused["name"("y.1"), "graph.torchscript":10:3, "source"("graph.py:3:8"), "scope"("__module.copy")])
    %10 = "nn.loop"(%1, %3, %9) ({
    ^bb0(%11: !nn.int loc(fused["name"("i"), "graph.torchscript":12:5]), %12: !nn.bool loc(unknown), %13: !nn.ref loc(fused["name"("y.2"), "graph.torchscript":12:5])):
      %14 = "nn.if"(%2) ({
        %15 = "nn.op"(%13, %0, %4) <{operator = #nn.operator<"aten::add_.Tensor">}> : (!nn.ref, !nn.ref<f32[2], strides = [1], requires_grad = false, device = "cpu">, !nn.int) -> !nn.ref loc(fused["name"("y.3"), "graph.torchscript":15:11, "source"("graph.py:6:12")])
        "nn.yield"(%15) : (!nn.ref) -> () loc("graph.torchscript":16:11)
      }, {
        %16 = "nn.op"(%13, %6) <{operator = #nn.operator<"aten::mul.Scalar">}> : (!nn.ref, !nn.float) -> !nn.ref loc(fused["name"("y.4"), "graph.torchscript":18:11, "source"("graph.py:8:16")])
        "nn.yield"(%16) : (!nn.ref) -> () loc("graph.torchscript":19:11)
      }) : (!nn.bool) -> !nn.ref loc(fused["name"("y.5"), "graph.torchscript":13:7, "source"("graph.py:5:8")])
      "nn.yield"(%3, %14) : (!nn.bool, !nn.ref) -> () loc("graph.torchscript":20:7)
    }) : (!nn.int, !nn.bool, !nn.ref) -> !nn.ref loc(fused["name"("y"), "graph.torchscript":11:3, "source"("graph.py:4:4")])
    %17 = "nn.op"(%10, %8) <{operator = #nn.operator<"aten::view">}> : (!nn.ref, !nn.list<!nn.int>) -> !nn.ref loc(fused["name"("z"), "graph.torchscript":21:3])
    %18 = "nn.op"(%17, %7) <{operator = #nn.operator<"prim::TupleConstruct">}> : (!nn.ref, !nn.str) -> !nn.tuple<!nn.ref, !nn.str> loc(fused["name"("out"), "graph.torchscript":22:3])
    "nn.return"(%18) : (!nn.tuple<!nn.ref, !nn.str>) -> () loc("graph.torchscript":23:3)
  }) : () -> () loc("graph.torchscript":1:1)
}) : () -> () loc(unknown)
