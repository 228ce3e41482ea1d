"""Each higher-order operator: a program that leaves it in the graph, or why there is none."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch._higher_order_ops as hops
from torch._higher_order_ops import auto_functionalize as functionalized
from torch._higher_order_ops.base_hop import FunctionWithNoFreeVars
from torch._higher_order_ops.hints_wrap import hints_wrapper
from torch._higher_order_ops.local_map import local_map_hop
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.out_dtype import out_dtype
from torch._higher_order_ops.run_const_graph import run_const_graph
from torch._higher_order_ops.strict_mode import strict_mode
from torch._higher_order_ops.while_loop import while_loop_stack_output_op
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.distributed.tensor import Replicate
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention.flex_attention import _create_empty_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint, noop_context_fn

higher_order, aten = torch.ops.higher_order, torch.ops.aten

FLOATS = (torch.float16, torch.float32, torch.float64)
ALL = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *FLOATS)


@dataclass
class Row:
    """Both functions take one 3×2×2 tensor. `plain` has no higher-order operator."""

    program: Callable
    plain: Callable
    dtypes: tuple = (torch.float32,)
    order: int = 2
    strict: bool = False
    decomposed: bool = False


def cube(x):
    return x * x * x + x


def cubes(x):
    return (cube(x),)


TRACED = {dtype: make_fx(cubes)(torch.ones(3, 2, 2, dtype=dtype)) for dtype in FLOATS}
for graph in TRACED.values():
    graph.meta["local_map_kwargs"] = {"in_placements": [[Replicate()]]}


def on_replicas(x):
    # PyTorch's own autograd rule would inline it.
    with torch._C._AutoDispatchBelowAutograd():
        return local_map_hop(TRACED[x.dtype], x)[0]


def step(carry, x):
    return carry * x + x, carry.clone()


def scanned(x):
    carry, rows = x[0], []
    for row in x:
        carry, emitted = step(carry, row)
        rows.append(emitted)
    return torch.stack(rows) + carry


def counted(loop, start):
    return lambda x: loop(lambda n, x: n < 2, lambda n, x: (n + 1, x * x), (start(), x), ())[1]


def stacked(x):
    return torch.stack([x * x, (x * x) * (x * x)])


def squared(score, b, h, q, k):
    return score * score + h


def attended(x):
    heads = x.repeat(1, 1, 8)[None] / 2
    return flex_attention(heads, heads, heads, squared)


def attended_plainly(x):
    heads = x.repeat(1, 1, 8)[None] / 2
    return (heads @ heads.mT / 4).square().softmax(3) @ heads


def slopes(x):
    """Export loses what autograd saves for this operator, so it is called directly."""
    heads = x.repeat(1, 1, 8)[None] / 2
    wide = heads.to(torch.promote_types(x.dtype, torch.float32))
    scores = (wide @ wide.mT / 4).square() + torch.arange(3)[:, None, None]
    results = (scores.softmax(3) @ wide).to(x.dtype), scores.logsumexp(3) / math.log(2)

    def joint(score, b, h, q, k, slope):
        return [2 * score * slope, None, None, None, None]

    arguments = heads, heads, heads, *results, 2 * results[0], None, squared, joint
    mask = _create_empty_block_mask(heads, heads).as_tuple()
    query, key, value, _ = higher_order.flex_attention_backward(*arguments, mask, 0.25, {}, (), ())
    return (query + key + value).view(3, 2, 8, 2).sum(2) / 2


def slopes_plainly(x):
    return torch.func.grad(lambda x: attended_plainly(x).square().sum())(x.double()).to(x.dtype)


@torch.library.custom_op("table::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.add_(x)


def doubled(x):
    x = x.clone()
    double_(x)
    return x


def in_region(region):
    def program(x):
        with region():
            y = cube(x) @ x
        return y * x * x

    return Row(program, program)


def printing(x):
    higher_order.print("{}", x.shape[0])
    return cube(x)


def drawn_twice(x):
    state, first = run_and_save_rng_state(aten.rand_like.default, x)
    return cube(x) + first - run_with_rng_state(state, aten.rand_like.default, x)


def scan(x):
    carry, rows = hops.scan(step, x[0].clone(), x)
    return rows + carry


def plain_contexts():
    return noop_context_fn()


def checkpointed(x):
    return checkpoint(cube, x, use_reentrant=False, context_fn=plain_contexts)


def by_corner(x):
    return cube(x) if x[0, 0, 0] > 0 else x * x


ROWS = {
    "cond": Row(lambda x: torch.cond(x[0, 0, 0] > 0, cube, lambda x: x * x, (x,)), by_corner, ALL),
    "switch": Row(
        lambda x: hops.switch(
            (x[0, 0, 0] > 0).long() * 2, [lambda x: x * x, torch.clone, cube], (x,)
        ),
        by_corner,
        ALL,
    ),
    "map_impl": Row(lambda x: map_rows(lambda x: map_rows(cube, x), x), cube, ALL),
    "scan": Row(scan, scanned, ALL),
    "associative_scan": Row(
        lambda x: hops.associative_scan(torch.mul, x, 0), lambda x: x.cumprod(0), FLOATS
    ),
    # The carry mixes an integer and a tensor.
    "while_loop": Row(
        counted(lambda *parts: hops.while_loop(*parts[:3]), int), lambda x: stacked(x)[1], ALL
    ),
    "while_loop_stack_output": Row(
        counted(while_loop_stack_output_op, lambda: torch.tensor(0)), stacked, ALL, order=0
    ),
    "invoke_subgraph": Row(lambda x: hops.invoke_subgraph(cubes, str(x.dtype), x)[0], cube, ALL),
    "invoke_quant": Row(
        lambda x: hops.invoke_quant(FunctionWithNoFreeVars(cubes), x, scheme="nf4")[0], cube, ALL
    ),
    "invoke_quant_packed": Row(lambda x: hops.invoke_quant_packed(cubes, x)[0], cube, ALL),
    "auto_functionalized": Row(
        lambda x: functionalized.auto_functionalized(torch.ops.table.double_.default, x=x)[1],
        lambda x: x + x,
        ALL,
        order=0,
    ),
    "auto_functionalized_v2": Row(doubled, lambda x: x + x, ALL, order=0, decomposed=True),
    "flex_attention": Row(attended, attended_plainly, FLOATS),
    "flex_attention_backward": Row(slopes, slopes_plainly, FLOATS, order=1),
    "flex_gemm": Row(
        lambda x: hops.flex_gemm(aten.mm.default, (x[0], x[1]), cube),
        lambda x: cube(x[0] @ x[1]),
        FLOATS,
    ),
    "local_map_hop": Row(on_replicas, cube, FLOATS),
    "wrap_with_set_grad_enabled": in_region(torch.no_grad),
    "wrap_with_autocast": in_region(lambda: torch.autocast("cpu", enabled=False)),
    "print": Row(printing, cube),
    "with_effects": Row(printing, cube, decomposed=True),
    "out_dtype": Row(
        lambda x: out_dtype(aten.mm.default, torch.int32, x[0] * 20, x[1] * 20),
        lambda x: (x[0] * 20).int() @ (x[1] * 20).int(),
        (torch.int8,),
        order=0,
    ),
    "hints_wrapper": Row(lambda x: hints_wrapper(cube, (x,), {}, hints={"outer": True}), cube),
    "strict_mode": Row(lambda x: strict_mode(cube, (x,)), cube),
    "run_const_graph": Row(lambda x: run_const_graph(TRACED[x.dtype], (x,))[0], cube),
    "tag_activation_checkpoint": Row(checkpointed, cube, strict=True),
    "foreach_map": Row(lambda x: hops.foreach_map(cube, [x, x + 1])[0], cube, strict=True),
    "run_and_save_rng_state": Row(drawn_twice, cube),
    "run_with_rng_state": Row(drawn_twice, cube),
}

# Each needs something outside the file. Its refusal holds these words.
REFUSED = {
    "call_torchbind": "C++ class",
    "graphsafe_run_with_rng_state": "generator",
    "run_dtensor_rng_op": "generator",
    "triton_kernel_wrapper_mutation": "one kind of GPU",
    "triton_kernel_wrapper_functional": "one kind of GPU",
    "inline_asm_elementwise": "one kind of GPU",
    "inductor_compiled_code": "compiled elsewhere",
    "aoti_call_delegate": "compiled elsewhere",
    "executorch_call_delegate": "compiled elsewhere",
    "invoke_leaf_function": "Python function",
}

EXEMPT = {
    "map": "is saved as map_impl",
    "wrap": "is inlined by export",
    "wrap_activation_checkpoint": "is inlined by export",
    "dynamo_bypassing_wrapper": "is inlined by export",
    "flat_apply": "is inlined by export, or rewritten by rushlight.save",
    "_export_tracepoint": "is removed before saving",
    "register_hook": "leaves no node",
    "autograd_function_apply": "leaves only its forward computation",
    "custom_function_call": "leaves only its forward computation",
    "trace_wrapped": "leaves only its forward computation",
    "control_deps": "is added by Inductor, after export",
}
